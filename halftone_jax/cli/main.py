"""The `halftone-jax` command: picks a subcommand, parses its flags, and ends cleanly.

A subcommand is a line in `COMMANDS` and a module of that name in this package, with
- a docstring, which is its help: the usage and an example;
- `FLAGS`, a `FlagValues` of its own, so that no library's flags show;
- `main(arguments)`, which returns the exit status.
"""

import difflib
import gc
import importlib
import itertools
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from absl import flags

from halftone_jax.cli import cache, console, process

COMMANDS = {
    "dither": "halftone a file or a folder",
    "identify": "name the method that made a halftone",
    "restore": "turn halftones, prints and palette dithers back into pictures",
    "analyze": "recover the recipe of a halftone, and measure it",
    "methods": "list the halftoning methods",
}
_HELP_FLAGS = ("--help", "-help", "-h", "--helpshort", "--helpfull")
_USAGE_STATUS = 2


def run() -> NoReturn:
    """`main`, and everything that concerns the whole process."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = main(sys.argv[1:], own_process=True)
    except BrokenPipeError:
        process.die_of_closed_pipe()
    os._exit(status)  # All is written. Taking JAX apart would only cost time.


def main(argv: Sequence[str], *, own_process: bool = False) -> int:
    """Runs a command line and returns 0, 1 if a file failed, or 2 if the line itself is wrong.

    Args:
        argv: The arguments after the program's name.
        own_process: Whether to turn on the compilation cache and keep libraries quiet.
    """
    try:
        status = _dispatch(argv, own_process)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except (console.UsageError, flags.Error) as error:
        command = f" {argv[0]}" if argv and argv[0] in COMMANDS else ""
        console.warn(f"{str(error).rstrip('.')} (see {console.PROGRAM}{command} --help)")
        return _USAGE_STATUS
    except (ValueError, OSError) as error:
        console.warn(error)
        return 1
    return status


def _dispatch(argv: Sequence[str], own_process: bool) -> int:
    if not argv:
        print(_overview(), file=sys.stderr)
        return _USAGE_STATUS
    name, *rest = argv
    if name in (*_HELP_FLAGS, "help"):
        print(_help(_load(rest[0])) if rest else _overview())
        return 0
    if name == "--version":
        from importlib import metadata  # Slow to import.

        print(console.PROGRAM, metadata.version("halftone-jax"))
        return 0
    if any(word in _HELP_FLAGS for word in itertools.takewhile("--".__ne__, rest)):
        print(_help(_load(name)))
        return 0
    command = _load_as_process(name) if own_process else _load(name)
    command.FLAGS.unparse_flags()
    try:
        arguments = command.FLAGS([name, *rest])[1:]
    except UnicodeDecodeError as error:
        raise console.UsageError("--flagfile is not a text file") from error
    return command.main(arguments)


def _load(name: str) -> ModuleType:
    if name not in COMMANDS:
        nearest = difflib.get_close_matches(name, COMMANDS, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"Start with {' or '.join(COMMANDS)}"
        raise console.UsageError(f"no command {name!r}. {hint}")
    return importlib.import_module(f"{__package__}.{name}")


def _overview() -> str:
    commands = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    return (
        f"Usage: {console.PROGRAM} COMMAND [FLAGS]\n\n{commands}\n\n"
        f"Example:\n  {console.PROGRAM} dither photo.jpg dots.png --method=stucki\n\n"
        f"{console.PROGRAM} COMMAND --help shows a command's flags."
    )


def _help(command: ModuleType) -> str:
    width = max(40, min(shutil.get_terminal_size().columns, 100))
    lines = [(command.__doc__ or "").strip()]
    if len(command.FLAGS):
        lines.append("\nFlags:")
    for name in command.FLAGS:
        flag = command.FLAGS[name]
        if flag.boolean:
            lines.append(f"  --[no]{name}" if flag.default else f"  --{name}")
        else:
            lines.append(f"  --{name}={name.upper() if flag.default is None else flag.default}")
        lines.append(textwrap.indent(textwrap.fill(flag.help, width - 6), " " * 6))
    return "\n".join(lines)


def _load_as_process(name: str) -> ModuleType:
    if not sys.warnoptions:  # PYTHONWARNINGS=default lets the libraries speak.
        console.silence_libraries()
    cache.enable()
    gc.disable()  # Imports leave little garbage, and searching for it takes a sixth of their time.
    command = _load(name)
    gc.freeze()
    gc.enable()
    return command
