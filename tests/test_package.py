"""The package's shape: which way imports point, and what `import halftone_jax` offers and costs."""

import ast
import configparser
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import halftone_jax as hj

PACKAGE = Path(hj.__file__).parent
LAYERS = [
    "core",
    "sharding",
    "images",
    "methods",
    "features",
    "data",
    "models",
    "forensics",
    "plots",
    "cli",
]


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name):
    name = name.removesuffix(".py")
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


@pytest.mark.parametrize(("line", "needed"), [("identify", set()), ("dither b.png", {"jax"})])
def test_a_command_imports_no_library_that_it_does_not_need(line, needed, tmp_path):
    Image.linear_gradient("L").convert("1").save(tmp_path / "a.png")
    name, *rest = line.split()
    code = "import sys; from halftone_jax.cli.main import main; assert not main(sys.argv[1:])"
    words = [sys.executable, "-c", f"{code}; print(*sys.modules)", name, "a.png", *rest]
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent)}
    loaded = subprocess.check_output(words, text=True, cwd=tmp_path, env=environment).split()
    slow = {"jax", "flax", "optax", "orbax", "matplotlib", "skimage", "scipy"}
    assert slow & set(loaded) == needed


def setup_value(section, key):
    setup = configparser.ConfigParser()
    setup.read(PACKAGE.parent / "setup.cfg")
    return setup[section][key]


def test_a_wheel_would_hold_every_table_and_weight():
    patterns = setup_value("options.package_data", "*").split(", ")
    packages = [path.parent for path in PACKAGE.rglob("__init__.py")]
    packed = {
        path for folder in packages for glob in ("*.py", *patterns) for path in folder.glob(glob)
    }
    present = {path for path in PACKAGE.rglob("*.*") if "__pycache__" not in path.parts}
    assert present == packed


@pytest.mark.parametrize("program", ["command", "experiment"])
def test_ctrl_c_during_the_imports_prints_nothing(program):
    module, function = setup_value("options.entry_points", "console_scripts").split()[-1].split(":")
    starts = {
        "command": f"from {module} import {function}; {function}()",
        "experiment": "import runpy; runpy.run_module('experiments.run', run_name='__main__')",
    }
    code = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
slow = "absl", "jax", "numpy"
sys.addaudithook(lambda event, a: event == "import" and a[0] in slow and signal.raise_signal(2))
{starts[program]}
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=PACKAGE.parent)
    assert (ended.returncode, ended.stderr) == (-signal.SIGINT, b"")
