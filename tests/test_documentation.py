"""The examples, and the code in the README, the manual and the docstrings, run without warnings."""

import doctest
import pkgutil
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import skwbic

ROOT = Path(__file__).parents[1]
README, PAGES = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))


def code_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return "\n".join(blocks)


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])
    monkeypatch.setattr(plt, "show", lambda: None)
    yield
    plt.close("all")


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_prints_a_result(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda path: path.stem)
def test_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(code_of(page), encoding="utf-8")
    runpy.run_path(str(script), run_name="__main__")


def test_readme_prints_what_its_comments_claim():
    code, printed = code_of(README), []
    exec(code, {"print": lambda *values: printed.append(" ".join(map(str, values)))})

    claims = re.findall(r"^print\(.*\)  # (.*)", code, re.M)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert claims
    for claim, output in zip(claims, printed, strict=True):
        assert doctest.OutputChecker().check_output(claim, output, flags), output


def test_every_page_and_public_name_is_listed():
    index, api = ((ROOT / "docs" / name).read_text("utf-8") for name in ["index.md", "api.rst"])
    linked = re.findall(r"\(docs/([\w-]+)\.md", README.read_text("utf-8"))
    listed = re.findall(r"^(?:.*<)?([\w-]+)>?$", index, re.M)
    pages = {page.stem for page in PAGES} - {"index"}

    assert pages == set(linked) == set(listed) - {"api"}
    assert set(re.findall(r":`(?:skwbic\.)?(\w+)`", api)) == set(skwbic.__all__)


def test_docstring_examples_print_what_they_show():
    names = [module.name for module in pkgutil.walk_packages(skwbic.__path__, "skwbic.")]
    results = [doctest.testmod(import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
