"""IN to OUT, for a file or a folder: where each output goes, and what it must not replace."""

import collections
import dataclasses
import functools
import os
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from absl import flags

from halftone_jax.cli import batch, console
from halftone_jax.images import ImageError, Page, is_image_name, writing


@dataclasses.dataclass(frozen=True, eq=False)
class RemarkedPage(Page):
    """A page from a transform, with something to tell the user about it."""

    remark: str = ""


def define_flags(flag_values: flags.FlagValues) -> None:
    """Adds the flags that `convert` reads to those of a subcommand."""
    flags.DEFINE_string(
        "format",
        None,
        f"When OUT is a folder: {', '.join(writing.OUTPUT_FORMATS)}. The default is png.",
        flag_values=flag_values,
    )
    flags.DEFINE_bool(
        "overwrite",
        True,
        "Replace outputs that exist; --nooverwrite skips them. Inputs are never replaced.",
        flag_values=flag_values,
    )


def convert(
    arguments: Sequence[str],
    flag_values: flags.FlagValues,
    transform: Callable[[Page], Page],
    *,
    colour: bool = False,
) -> int:
    """Writes `transform` of every page of IN to OUT, and returns the exit status."""
    if len(arguments) != 2 or not all(arguments):
        given = ", ".join(map(repr, arguments[:4])) or "nothing"
        raise console.UsageError(f"expected IN and OUT, got {given}")
    outputs = _plan(Path(arguments[0]), arguments[1], flag_values.format)
    check_name = _name_checker(outputs, flag_values.overwrite)
    if not flag_values.overwrite:
        outputs = {source: output for source, output in outputs.items() if not _is_done(output)}

    def encode(source: Path, page: Page) -> tuple[bytes, str]:
        page = transform(page)
        remark = page.remark if isinstance(page, RemarkedPage) else ""
        return writing.encode_page(outputs[source], page), remark

    def write(source: Path, results: Iterator[tuple[bytes, str]]) -> None:
        pages = _with_remarks_printed(source, results)
        writing.write_encoded(outputs[source], pages, functools.partial(check_name, source))

    return batch.for_each_file(list(outputs), encode, write, colour=colour)


def _with_remarks_printed(source: Path, results: Iterator[tuple[bytes, str]]) -> Iterator[bytes]:
    for number, (encoded, remark) in enumerate(results, 1):
        if remark:
            console.warn(f"{source}, page {number}: {remark}")
        yield encoded


def _plan(source: Path, target_argument: str, extension: str | None) -> dict[Path, Path]:
    """Maps each input file to its output."""
    target = Path(target_argument)
    suffix = f".{(extension or 'png').lower().removeprefix('.')}"
    _check_format(Path(f"out{suffix}"), f"--format={extension}")
    is_folder = os.path.isdir(target) or target_argument.endswith(("/", os.sep))
    if os.path.isdir(source):
        if not is_folder and (os.path.lexists(target) or is_image_name(target)):
            raise console.UsageError(f"IN is a folder, so OUT must be one too, not {target}")
        return _mirror(source, _inputs_outside(source, target), target, suffix)
    if is_folder:
        return {source: target / (source.stem + suffix)}
    if os.path.lexists(source):  # Otherwise that is the first thing to say.
        _check_format(target, target_argument)
    if extension and suffix != target.suffix.lower():
        raise console.UsageError(f"--format={extension} contradicts the name {target}")
    return {source: target}


def _check_format(name: Path, argument: str) -> None:
    try:
        writing.check_output_name(name)
    except ImageError as error:
        raise console.UsageError(f"{argument}: {error.cause}") from error


def _inputs_outside(source: Path, target: Path) -> list[Path]:
    """The images of `source`, without those that an earlier run put in a `target` inside it."""
    real_source, real_target = Path(os.path.realpath(source)), Path(os.path.realpath(target))
    if os.path.isdir(target) and source.samefile(target):
        raise console.UsageError("IN and OUT are the same folder; outputs would replace inputs")
    inputs = batch.images_under(source)
    if real_target.is_relative_to(real_source):
        inner = source / real_target.relative_to(real_source)
        inputs = [path for path in inputs if not path.is_relative_to(inner)]
    if not inputs:
        raise ImageError(source, batch.NO_IMAGES)
    return inputs


def _mirror(source: Path, inputs: Sequence[Path], target: Path, suffix: str) -> dict[Path, Path]:
    """Keeps the subfolders and the names. `a.jpg` beside `a.tif` gives `a.jpg.png`, `a.tif.png`."""
    stems = collections.Counter(_folded(path.with_suffix("")) for path in inputs)
    outputs, taken = {}, set()
    for path in inputs:
        stem = path.stem if stems[_folded(path.with_suffix(""))] == 1 else path.name
        output = target / path.relative_to(source).with_name(stem + suffix)
        while _folded(output) in taken:
            output = output.with_stem(f"{output.stem}_")
        outputs[path] = output
        taken.add(_folded(output))
    return outputs


def _name_checker(outputs: Mapping[Path, Path], overwrite: bool) -> Callable[[Path, Path], None]:
    """Makes the last check before an input's output, or one of its numbered pages, is written."""
    inputs = {_identity(source) for source in outputs} - {None}
    owners = {_folded(output): source for source, output in outputs.items()}

    def check(source: Path, name: Path) -> None:
        if _identity(name) in inputs:
            raise ImageError(name, "is an input, and will not be replaced; choose another OUT")
        if (owner := owners.get(_folded(name), source)) != source:
            raise ImageError(source, f"its page {name} is also the output of {owner}; use TIFF")
        if not overwrite and os.path.lexists(name):
            raise ImageError(name, "exists, and --nooverwrite is set")

    return check


def _is_done(output: Path) -> bool:
    return os.path.lexists(output) or os.path.lexists(writing.numbered(output, 1))


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all the names of one file, through hard and symbolic links."""
    try:
        status = os.stat(os.path.realpath(path))
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _folded(path: Path) -> str:
    """The same for names that macOS, Windows or a memory card would take for one."""
    return unicodedata.normalize("NFC", str(path)).casefold()
