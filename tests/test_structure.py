"""The layers of the package, and what importing it costs."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import skwbic

PACKAGE = Path(skwbic.__file__).parent
LAYERS = [
    "exceptions",
    "priors",
    "numerics",
    "inference",
    "models",
    "estimators",
    "selection",
    "plot",
]
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    paths = [p for p in MODULES if p.relative_to(PACKAGE).parts[0].removesuffix(".py") == layer]
    assert paths
    for path in paths:
        for package, *inner in imports(path):
            if package == "skwbic":
                assert LAYERS.index(inner[0]) <= LAYERS.index(layer), path
            else:
                assert not any(part.startswith("_") for part in inner), path
                assert package != "emcee" or layer == "inference", path
                if layer == "models":
                    assert package in {"numpy", "scipy", *sys.stdlib_module_names}, path


def test_generic_code_names_no_model():
    for path in MODULES:
        if path.relative_to(PACKAGE).parts[0] in ("selection", "plot"):
            assert ["skwbic", "models"] not in [name[:2] for name in imports(path)], path


def test_importing_loads_no_plotting_library():
    code = "import sys, skwbic; print({'matplotlib', 'arviz', 'xarray', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
