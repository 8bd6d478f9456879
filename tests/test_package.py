"""The package's shape: which way imports point, and what `import halftone_jax` offers and costs."""

import ast
import subprocess
import sys
from pathlib import Path

import halftone_jax as hj

PACKAGE = Path(hj.__file__).parent
LAYERS = ["images", "methods", "features", "data", "models", "forensics", "plots", "cli"]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name):
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_point_one_way():
    wrong = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = layer_of(path.relative_to(PACKAGE).parts[0])
        for name in imported_names(path):
            top, _, rest = name.partition(".")
            upward = top == "halftone_jax" and layer_of(rest.split(".")[0]) > own
            if upward or top in ("experiments", "benchmarks", "sklearn", "torch", "numba"):
                wrong.append(f"{path.name} imports {name}")
    assert not wrong


def test_every_public_name_loads_and_type_checkers_see_it():
    declared = [name for name in imported_names(PACKAGE / "__init__.py") if "halftone_jax" in name]
    assert {name.rpartition(".")[2] for name in declared} == set(hj.__all__)
    assert all(getattr(hj, name) is not None for name in hj.__all__)


def test_dither_and_identify_import_no_library_that_they_do_not_need():
    code = "import sys, halftone_jax.cli.dither, halftone_jax.cli.identify; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=PACKAGE.parent)
    assert not {"flax", "optax", "orbax", "matplotlib", "skimage", "scipy"} & set(loaded.split())
