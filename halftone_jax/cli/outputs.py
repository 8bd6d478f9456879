"""Where each input's output goes, and which files it must not replace or leave stale."""

import collections
import contextlib
import filecmp
import io
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from absl import flags

from halftone_jax.cli import batch, console
from halftone_jax.core import files
from halftone_jax.images import ImageError, Source, is_image_name, writing
from halftone_jax.images.reading import first_frames, is_pdf

_PICTURE_NAME = re.compile(r"(.*)-p\d{3,}-\d+(\.\w+)", re.DOTALL)
_NETPBM = (".pbm", ".pgm", ".ppm", ".pnm")


def define_flags(flag_values: flags.FlagValues) -> None:
    """Adds the flags that `Outputs` reads to those of a subcommand."""
    flags.DEFINE_string(
        "format",
        None,
        f"When OUT is a folder or -: {', '.join(writing.OUTPUT_FORMATS)}. The default is png, "
        "but a folder's PDFs stay PDFs. Several pages to - need tif or netpbm.",
        flag_values=flag_values,
    )
    flags.DEFINE_bool(
        "overwrite",
        True,
        "Replace outputs that exist; --nooverwrite skips them. Inputs are never replaced, and a "
        "file that may be an original only if you give --overwrite.",
        flag_values=flag_values,
    )


def picture_name(output: Path, page_number: int, picture_number: int) -> Path:
    """Where a picture goes that is cut out of a page."""
    return output.with_stem(f"{output.stem}-p{page_number:03}-{picture_number}")


class Outputs:
    """The plan of one command line.

    Attributes:
        paths: For each input, its output. The files of its pages or pictures are named after that.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        flag_values: flags.FlagValues,
        *,
        pdfs: bool = False,
        pictures: bool = False,
    ) -> None:
        """Raises `UsageError` for a plan that cannot work.

        Args:
            arguments: IN and OUT.
            flag_values: Has the flags of `define_flags`.
            pdfs: Whether a folder's PDFs are inputs, and a PDF can be written as a PDF.
            pictures: Whether the pictures of a page are written in place of the page.
        """
        if len(arguments) != 2 or not all(arguments):
            given = ", ".join(map(repr, arguments[:4])) or "nothing"
            raise console.UsageError(f"expected IN and OUT, got {given}")
        self._format, self._overwrite = flag_values.format, flag_values.overwrite
        self._reads_pdfs, self._writes_pdfs = pdfs, pdfs and not pictures
        self._pictures, self._is_piped = pictures, arguments[1] == batch.STANDARD_STREAM
        self._suffix = f".{(self._format or 'png').lower().removeprefix('.')}"
        self._check_format(Path(f"out{self._suffix}"), f"--format={self._format}")
        self._guards_originals = False
        self.paths = self._plan(batch.source_of(arguments[0]), arguments[1])
        self._guards_originals &= not flag_values["overwrite"].present
        self._inputs = {_identity(path) for path in self.paths if isinstance(path, Path)} - {None}
        self._owners = {_folded(output): source for source, output in self.paths.items()}
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def pending(self) -> list[Source]:
        """The inputs, without those that --nooverwrite skips."""
        skips = not (self._overwrite or self._is_piped)
        return [source for source in self.paths if not (skips and self._is_done(source))]

    @contextlib.contextmanager
    def creating(self, source: Source) -> Iterator[writing.Create]:
        """Yields what opens an input's output files, which all appear at the end, or none."""
        if self._is_piped:
            with _standard_output(self.paths[source]) as create_in_memory:
                yield create_in_memory
            return
        names: list[Path] = []
        with files.all_or_nothing() as draft_of:

            @contextlib.contextmanager
            def create(name: Path) -> Iterator[BinaryIO]:
                self._check_name(source, name)
                with draft_of(name) as draft:
                    with draft.open("w+b") as file:
                        yield file
                    self._check_original(name, draft)
                names.append(name)

            yield create
            if stale := next(self._leftovers(source, names), None):
                raise ImageError(
                    stale,
                    f"would pass for a part of the new output of {source}; "
                    "move it away or choose another OUT",
                )

    def _plan(self, source: Source, target_argument: str) -> dict[Source, Path]:
        target = Path(target_argument)
        if self._is_piped:
            if isinstance(source, Path) and os.path.isdir(source):
                raise console.UsageError("IN is a folder, so OUT must be one too, not -")
            if sys.stdout.isatty():
                raise console.UsageError("OUT is -, but standard output is a terminal")
            return {source: Path(f"-{self._suffix_for(source)}")}
        is_folder = os.path.isdir(target) or target_argument.endswith(("/", os.sep))
        if isinstance(source, Path) and os.path.isdir(source):
            is_file_name = is_image_name(target) or batch.is_pdf_name(target)
            if not is_folder and (os.path.lexists(target) or is_file_name):
                raise console.UsageError(f"IN is a folder, so OUT must be one too, not {target}")
            return self._mirror(source, target)
        if is_folder:
            if not isinstance(source, Path):
                raise console.UsageError("IN is -, so OUT must name a file")
            self._guards_originals = _real(source.parent) == _real(target)
            return {source: target / (source.stem + self._suffix_for(source))}
        if not isinstance(source, Path) or os.path.lexists(source):  # Or that is said first.
            self._check_format(target, target_argument)
        if self._format and self._suffix != target.suffix.lower():
            raise console.UsageError(f"--format={self._format} contradicts the name {target}")
        return {source: target}

    def _mirror(self, source: Path, target: Path) -> dict[Source, Path]:
        """Keeps subfolders and names. `a.jpg` beside `a.tif` gives `a.jpg.png`, `a.tif.png`."""
        real_source, real_target = _real(source), _real(target)
        if os.path.isdir(target) and source.samefile(target):
            raise console.UsageError("IN and OUT are the same folder; outputs would replace inputs")
        inputs = batch.images_under(source, pdfs=self._reads_pdfs)
        if real_target.is_relative_to(real_source):  # An earlier run may have put files there.
            inner = source / real_target.relative_to(real_source)
            inputs = [path for path in inputs if not path.is_relative_to(inner)]
        if not inputs:
            raise ImageError(source, batch.NO_IMAGES)
        self._guards_originals = (
            real_target in real_source.parents or real_source in real_target.parents
        )
        plain = {path: path.with_suffix(self._suffix_for(path)) for path in inputs}
        counts = collections.Counter(map(_folded, plain.values()))
        outputs: dict[Source, Path] = {}
        taken = set()
        for path, name in plain.items():
            name = name if counts[_folded(name)] == 1 else name.with_stem(path.name)
            output = target / name.relative_to(source)
            while _folded(output) in taken:
                output = output.with_stem(f"{output.stem}_")
            outputs[path] = output
            taken.add(_folded(output))
        return outputs

    def _suffix_for(self, source: Source) -> str:
        keeps_pdfs = self._writes_pdfs and not self._format
        return ".pdf" if keeps_pdfs and is_pdf(source) else self._suffix

    def _check_format(self, name: Path, argument: str) -> None:
        try:
            if not (self._writes_pdfs and batch.is_pdf_name(name)):
                writing.check_output(name)
        except ImageError as error:
            raise console.UsageError(f"{argument}: {error.cause}") from error

    def _check_name(self, source: Source, name: Path) -> None:
        if _identity(name) in self._inputs:
            raise ImageError(name, "is an input, and will not be replaced; choose another OUT")
        if (owner := self._owners.get(_folded(name), source)) != source:
            raise ImageError(source, f"its page {name} is also the output of {owner}; use TIFF")
        if not self._overwrite and os.path.lexists(name):
            raise ImageError(name, "exists, and --nooverwrite is set")

    def _check_original(self, name: Path, draft: Path) -> None:
        """Among the inputs, only equal bytes tell an earlier output from an original."""
        if self._guards_originals and name.exists() and not filecmp.cmp(name, draft, shallow=False):
            raise ImageError(
                name, "lies with the inputs and may be an original; --overwrite replaces it"
            )

    def _is_done(self, source: Source) -> bool:
        output = self.paths[source]
        if self._pictures:
            return bool(self._earlier_pictures(output))
        if os.path.lexists(output):
            return True
        # The first of the numbered files appears last.
        return self._is_stray(writing.numbered(output, 1)) and len(first_frames(source, 2)) == 2

    def _leftovers(self, source: Source, names: Sequence[Path]) -> Iterator[Path]:
        """The files that a run with other pages would have left beside these."""
        output = self.paths[source]
        if self._pictures:
            earlier = sorted(set(self._earlier_pictures(output)) - set(names))
            yield from filter(self._is_stray, earlier)
        elif names == [output]:
            pages = [writing.numbered(output, number) for number in (1, 2)]
            if all(map(self._is_stray, pages)):
                yield pages[0]
        elif names:
            if os.path.lexists(output) and _identity(output) not in self._inputs:
                yield output
            yield from filter(self._is_stray, [writing.numbered(output, len(names) + 1)])

    def _is_stray(self, name: Path) -> bool:
        """Whether a file exists that is neither an input nor the output of one."""
        is_known = _folded(name) in self._owners or _identity(name) in self._inputs
        return os.path.lexists(name) and not is_known

    def _earlier_pictures(self, output: Path) -> list[Path]:
        if output.parent not in self._listings:
            listing = self._listings[output.parent] = collections.defaultdict(list)
            for name in os.listdir(output.parent) if output.parent.is_dir() else ():
                if match := _PICTURE_NAME.fullmatch(name):
                    listing[match[1] + match[2]].append(output.parent / name)
        return self._listings[output.parent].get(output.name, [])


@contextlib.contextmanager
def _standard_output(name: Path) -> Iterator[writing.Create]:
    """Holds everything back until it is whole, so that a pipe gets all or nothing."""
    buffers: list[io.BytesIO] = []

    def create(_: Path) -> contextlib.AbstractContextManager[BinaryIO]:
        if buffers and name.suffix not in _NETPBM:  # Those may follow one another in a stream.
            raise ImageError("-", f"{name.suffix} holds one page; use --format=tif or pnm")
        buffers.append(io.BytesIO())
        return contextlib.nullcontext(buffers[-1])

    yield create
    for buffer in buffers:
        sys.stdout.buffer.write(buffer.getvalue())


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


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
