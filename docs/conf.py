"""Sphinx configuration."""

import shutil
from importlib.metadata import metadata
from pathlib import Path

HERE = Path(__file__).parent
info = metadata("backdecon")

project = info["Name"]
author = info["Author"]
copyright = author  # noqa: A001
version = release = info["Version"]

extensions = [
    "myst_nb",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_copybutton",
]
exclude_patterns = ["_build"]
default_role = "literal"

autosummary_generate = True
napoleon_google_docstring = False
napoleon_use_param = True
napoleon_use_rtype = False
napoleon_custom_sections = [("Returns", "notes_style")]  # they are prose that names the slots, and no list of types
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_merge_streams = True

html_theme = "sphinx_book_theme"
html_title = project

# Sphinx reads only what lies under its own folder.
shutil.copytree(
    HERE.parent / "tutorials",
    HERE / "tutorials",
    ignore=shutil.ignore_patterns("*.py", ".*", "figures"),
    dirs_exist_ok=True,
)
