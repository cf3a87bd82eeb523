"""Sphinx settings."""

import skwbic

project, release, copyright = "skwbic", skwbic.__version__, "2027, the skwbic developers"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
exclude_patterns = ["_build"]
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
suppress_warnings = ["ref.ref"]  # inherited docstrings link into scikit-learn's own manual
default_role = "code"
autodoc_typehints = "none"
napoleon_use_ivar = True
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "download_all_examples": False,
    "write_computation_times": False,
}
