"""Keeps the tables in docs/results: a file for each kind of processor, a section for each suite."""

import compileall
import os
import re
from collections.abc import Iterable
from pathlib import Path

from absl import flags

from benchmarks import machine

_ROOT = Path(__file__).parents[1]
_AVX2 = flags.DEFINE_bool("avx2", False, "Imitate a processor with AVX2 alone, for the peers too.")
_FOLDER = flags.DEFINE_string("results", str(_ROOT / "docs/results"), "The folder for the tables.")
_OPENING = """# Speed with {kind}

The benchmarks write this page, and [performance.md](../performance.md) says how to read it.
"""


def prepare() -> None:
    """Call it once the flags are parsed, and before NumPy or JAX is imported."""
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # First calls are to compile.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Processes share a GPU.
    compileall.compile_dir(_ROOT / "halftone_jax", quiet=1)  # As an installation does.
    if _AVX2.value:
        machine.imitate_avx2()
    print(machine.description(), flush=True)


def record(
    title: str, method: str, command: str, header: str, rows: Iterable[object], whole: bool = True
) -> None:
    """Prints a table as its rows are measured, and then stores it.

    Args:
        title: Of its section.
        method: What is timed, and how.
        command: The words after `python -m`.
        header: The table's first two lines.
        rows: Its other lines, as text.
        whole: False if they are only some of its rows, so that the others stay.
    """
    print(f"\n## {title}\n\n{header}", flush=True)
    lines = []
    for row in rows:
        print(row, flush=True)
        lines.append(str(row))
    if not lines:
        return
    kind = machine.accelerator()[0] or machine.vectors()[0]
    path = Path(_FOLDER.value, f"speed_{kind.lower().replace('-', '')}.md")
    page = path.read_text("utf-8") if path.exists() else _OPENING.format(kind=kind)
    source = f"`python -m {command}{' --avx2' * machine.is_imitated()}` on {machine.description()}."
    opening = f"{method.strip()}\n\n{source}\n\n{header}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(with_section(page, title, opening, lines, whole), "utf-8")


def with_section(page: str, title: str, opening: str, rows: list[str], whole: bool) -> str:
    """The page with this section in place of any of its title. Rows go by their first cells."""
    head, *parts = re.split(r"^## (.*)\n", page, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2], strict=True))
    if not whole:
        old = re.findall(r"^\|.*", sections.get(title, ""), re.MULTILINE)[2:]
        rows = list({row.split("|")[1]: row for row in old + rows}.values())
    sections[title] = "\n".join([opening, *rows])
    bodies = (f"## {name}\n\n{body.strip()}" for name, body in sorted(sections.items()))
    return "\n\n".join([head.strip(), *bodies]) + "\n"
