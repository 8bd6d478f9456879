"""Command lines and flagfiles, read strictly: whatever is not a flag is named and refused."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_ROOT = Path(__file__).parents[2]
_FLAG = re.compile(r"--(\w[\w-]*)\s*(?:=\s*(.*))?", re.DOTALL)
_QUOTED = re.compile(r"""(["'])(.*)\1""")
_MORE_ON_THE_LINE = re.compile(r"\s(--\w|#|//)")


class FlagError(ValueError):
    """Flags that cannot be run."""


class Argument(NamedTuple):
    """One flag. `origin` is "FILE, line N: " for one from a flagfile, to put before a message."""

    name: str
    value: str | None
    origin: str = ""


def expand(words: Sequence[str]) -> list[Argument]:
    """The flags of a command line in order, each `--flagfile` followed by its file's flags."""
    arguments: list[Argument] = []
    remaining = list(words)
    while remaining:
        argument = _argument(remaining.pop(0), "")
        if argument.value is None and remaining and not remaining[0].startswith("--"):
            argument = argument._replace(value=remaining.pop(0))
        arguments.extend(_with_included(argument, ()))
    return arguments


def sweep_axes(arguments: Sequence[Argument]) -> dict[str, list[str]]:
    """The values of each flag that --sweep or --seeds varies, with the seeds last."""
    axes: dict[str, list[str]] = {}
    for name, value, origin in arguments:
        if name == "sweep" and not value:
            axes = {flag: values for flag, values in axes.items() if flag == "seed"}
        elif name == "seeds" and not value:
            axes.pop("seed", None)
        elif name in ("sweep", "seeds"):
            text = f"seed:{value}" if name == "seeds" else str(value)
            flag, colon, listed = text.partition(":")
            if not colon or not listed.strip():
                raise FlagError(f"{origin}write --sweep=NAME:A,B, such as --sweep=layers:2,3")
            values = listed.removesuffix(";").split(";" if ";" in listed else ",")
            flag = flag.strip().removeprefix("--").replace("-", "_")
            axes[flag] = list(dict.fromkeys(part.strip() for part in values))
    return dict(sorted(axes.items(), key=lambda axis: (axis[0] == "seed", axis[0])))


def to_text(texts: Mapping[str, str], axes: Mapping[str, Sequence[str]]) -> str:
    """A flagfile that reads back as these values and this sweep."""
    lines = [_line(name, text) for name, text in texts.items() if name not in axes]
    lines += [_line("sweep", f"{name}:{';'.join(values)};") for name, values in axes.items()]
    return "\n".join(lines) + "\n"


def as_typed(arguments: Sequence[Argument], *, paths: Collection[str]) -> str:
    """The flags that came from the command line, without the names of this machine's folders.

    The value of a flag among `paths` becomes DIR or FILE. Any other loses its absolute folders.
    """
    words = []
    for name, value, origin in arguments:
        if origin:
            continue
        if value and name in paths:
            value = "FILE" if Path(value).expanduser().is_file() else "DIR"
        elif value:
            value = re.sub(r"(?<![^,;:])[/~][^,;:]*/", "", value.replace(f"{_ROOT}/", ""))
        words.append(f"--{name}" if value is None else f"--{name}={value}")
    return shlex.join(words)


def check_local(path: str) -> None:
    """Refuses a URL, which `Path` would silently turn into the name of a local folder."""
    if re.match(r"[a-z][a-z0-9+.-]+://", path, re.IGNORECASE):
        raise FlagError(f"{path} is not a local path; copy the files, or mount their bucket")


def _line(name: str, value: str) -> str:
    unsafe = value != value.strip() or _MORE_ON_THE_LINE.search(value) or _QUOTED.fullmatch(value)
    return f'--{name}="{value}"' if unsafe else f"--{name}={value}"


def _argument(text: str, origin: str) -> Argument:
    if not (match := _FLAG.fullmatch(text)):
        raise FlagError(f"{origin}stray text {text!r}; write each flag as --name=value")
    return Argument(match[1].replace("-", "_"), match[2], origin)


def _with_included(argument: Argument, including: tuple[Path, ...]) -> Iterator[Argument]:
    yield argument
    if argument.name != "flagfile":
        return
    if not argument.value:
        raise FlagError(f"{argument.origin}--flagfile needs a path")
    check_local(argument.value)
    path = Path(argument.value).expanduser()
    if path.resolve() in including:
        raise FlagError(f"{argument.origin}{path} includes itself")
    lines = [line.strip() for line in _read(path, argument.origin).split("\n")]
    if not any(lines):
        raise FlagError(f"{argument.origin}the flagfile {path} is empty")
    for number, line in enumerate(lines, start=1):
        if line and not line.startswith(("#", "//")):
            included = _parse_line(line, f"{path}, line {number}: ")
            yield from _with_included(included, (*including, path.resolve()))


def _read(path: Path, origin: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FlagError(f"{origin}cannot read the flagfile {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise FlagError(f"{origin}the flagfile {path} is not UTF-8; save it as UTF-8") from error


def _parse_line(line: str, origin: str) -> Argument:
    argument = _argument(line, origin)
    if quoted := _QUOTED.fullmatch(argument.value or ""):
        return argument._replace(value=quoted[2])
    if more := _MORE_ON_THE_LINE.search(line):
        raise FlagError(
            f"{origin}stray text {line[more.start(1) :]!r}; give each flag and each comment a line "
            "of its own, or quote the value"
        )
    return argument
