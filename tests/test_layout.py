import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import backdecon as bd

SOURCE = Path(bd.__file__).parent
PUBLIC = {"io", "pp", "tl", "pl", "get", "datasets"}
ARRAYS = {"_methods"}
FORBIDDEN = {
    "_solvers": PUBLIC | ARRAYS | {"anndata", "mudata"},
    **dict.fromkeys(["_core", "_matrix", "_genes", "_reference"], PUBLIC | ARRAYS),
    "pl": {"tl", "pp", "_methods", "_solvers"},
}
FUNCTIONS = {
    f"{space}.{name}": getattr(getattr(bd, space), name)
    for space in sorted(PUBLIC)
    for name in getattr(bd, space).__all__
}


@pytest.mark.parametrize("package", sorted(FORBIDDEN))
def test_imports_point_one_way(package):
    imported = set()
    for path in (SOURCE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == 0:
                imported |= {
                    f"{node.module}.{alias.name}".removeprefix("backdecon.").split(".")[0] for alias in node.names
                }
    assert not imported & FORBIDDEN[package]


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, backdecon; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"scanpy", "torch", "numba", "matplotlib", "sklearn", "statsmodels", "scipy.stats"} & set(loaded)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_public_functions_document_every_parameter_and_give_an_example(name):
    text = inspect.getdoc(FUNCTIONS[name])
    documented = {word.strip("*") for line in text.splitlines() if line[:1].strip() for word in line.split(", ")}
    assert set(inspect.signature(FUNCTIONS[name]).parameters) <= documented
    assert {"Returns", "Examples"} <= documented


def test_the_manual_lists_every_public_function():
    page = Path(__file__).parents[1] / "docs" / "api.md"
    if not page.exists():
        pytest.skip("the tests were copied without the manual")
    assert set(re.findall(r"^   (\w+\.\w+)$", page.read_text(), re.MULTILINE)) == set(FUNCTIONS)
