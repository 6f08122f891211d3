import ast
import inspect
import re
import subprocess
import sys
from collections import Counter
from fnmatch import fnmatch
from importlib.util import resolve_name
from pathlib import Path

import pytest

import backdecon as bd

SOURCE = Path(bd.__file__).parent
PUBLIC = {"io", "pp", "tl", "pl", "get", "datasets"}
LAYERS = [
    "_core", "_solvers", "_matrix", "_tables", "_genes", "_files", "_store", "_reference", "_inputs", "_methods",
    "_validation", "_backward", "_results", "_outcomes", "_expression", "_report",
]  # fmt: skip
"""From the bottom up. Each folder uses only those before it."""
ARRAY_CODE = [
    "_core/*", "_solvers/*", "_methods/*", "_reference/[!s]*", "_reference/sampling.py", "_reference/sums.py",
]  # fmt: skip
MODULES = {path.relative_to(SOURCE).as_posix(): path.read_text(encoding="utf-8") for path in SOURCE.glob("*/**/*.py")}
FUNCTIONS = {
    f"{space}.{name}": getattr(getattr(bd, space), name)
    for space in sorted(PUBLIC)
    for name in getattr(bd, space).__all__
}


def imports(module, text):
    """Yield the full name of all that a module imports, wherever and however it does so."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name(
                "." * node.level + (node.module or ""), ".".join(["backdecon", *module.split("/")[:-1]])
            )
            yield from (f"{base}.{alias.name}" for alias in node.names)


def faults(module, text):
    own = module.split("/")[0]
    for name in imports(module, text):
        library, *parts = name.split(".")
        is_private = any(part.startswith("_") and not part.endswith("__") for part in parts[library == "backdecon" :])
        if library != "backdecon":
            is_array_code = any(fnmatch(module, pattern) for pattern in ARRAY_CODE)
            is_allowed = not is_private and not (is_array_code and library in ("anndata", "mudata"))
        elif not parts or parts[0] in (own, "__version__"):
            is_allowed = bool(parts) or own == "_cli"
        elif parts[0] in PUBLIC:
            is_allowed = not is_private and own not in LAYERS[:-1]
        else:
            is_allowed = own in PUBLIC or parts[0] in LAYERS[: LAYERS.index(own) if own in LAYERS else 1]
        if not is_allowed:
            yield f"{module} imports {name}"


def test_imports_point_one_way():
    assert {module.split("/")[0] for module in MODULES} <= {*LAYERS, *PUBLIC, "_cli"}
    assert [fault for module, text in MODULES.items() for fault in faults(module, text)] == []


@pytest.mark.parametrize(
    ("module", "text"),
    [
        ("_solvers/a.py", "from .._methods import run"),
        ("_methods/momf/a.py", "from ...tl import deconvolve"),
        ("_methods/a.py", "def f():\n    import anndata"),
        ("_store/a.py", "import backdecon._inputs.inputs"),
        ("pl/a.py", "from backdecon.get._model import scores"),
        ("_cli/a.py", "from backdecon._store import slots"),
        ("tl/a.py", "from scanpy._utils import check"),
    ],
)
def test_a_wrong_import_is_caught(module, text):
    assert len(list(faults(module, text))) == 1


def test_no_two_classes_share_a_name():
    nodes = (node for text in MODULES.values() for node in ast.parse(text).body if isinstance(node, ast.ClassDef))
    assert [name for name, n in Counter(node.name.lstrip("_") for node in nodes).items() if n > 1] == []


@pytest.mark.parametrize("space", sorted(PUBLIC - {"pl"}))
def test_every_file_of_a_public_namespace_holds_a_public_function(space):
    holding = {Path(inspect.getfile(own)).name for name, own in FUNCTIONS.items() if name.startswith(f"{space}.")}
    assert {path.name for path in (SOURCE / space).glob("*.py")} - {"__init__.py"} == holding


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
