"""IN to OUT, for a file or a folder: every page through a transform, and into its output."""

import collections
import contextlib
import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from absl import flags

from halftone_jax.cli import batch, console, outputs
from halftone_jax.images import ImageError, IndexedPage, Page, Source, writing
from halftone_jax.images.page import Box, Patch
from halftone_jax.images.reading import first_frames, is_pdf, open_source, read_frames, reading

define_flags = outputs.define_flags


class ChangedArea(Protocol):
    """A part of a page: where a bool `mask` of the size of `box` is True."""

    @property
    def box(self) -> Box: ...
    @property
    def mask(self) -> np.ndarray: ...


class LeftAlone(NamedTuple):
    """A transform's word that a page is to stay as it is. The user is told the reason."""

    reason: str


class Retouched(NamedTuple):
    """A page's new pixels, which differ from the old only in these areas."""

    pixels: np.ndarray
    areas: Sequence[ChangedArea]


Transform = Callable[[Source, Page], Page | IndexedPage | Retouched | LeftAlone]


class _Result(NamedTuple):
    """What became of a page. At most one of the last three is set."""

    number: int
    image_number: int
    encoded: Sequence[writing.Encoded] = ()
    patches: Sequence[Patch] = ()
    left_alone: LeftAlone | None = None


def convert(
    arguments: Sequence[str],
    flag_values: flags.FlagValues,
    transform: Transform,
    *,
    colour: bool = False,
    transparency: bool = False,
    depth: int | None = None,
    retouches: bool = False,
    pictures: bool = False,
) -> int:
    """Writes `transform` of every page of IN to OUT, and returns the exit status.

    A file whose pages are all left alone is copied byte for byte, if OUT has its format. Any other
    page that is left alone keeps as much of its depth, profile and tags as that format holds.

    Args:
        arguments: IN and OUT.
        flag_values: Has the flags of `define_flags`.
        transform: Gets each page with its file, on any thread.
        colour: See `read_pages`.
        transparency: See `read_pages`.
        depth: See `write_pages`.
        retouches: Whether `transform` gives only `Retouched` and `LeftAlone`. Then a PDF can be
            written as a PDF, with the areas laid over its pictures.
        pictures: Whether to write each area's box as a file of its own, in place of the page.
    """
    plan = outputs.Outputs(arguments, flag_values, pdfs=retouches, pictures=pictures)
    for suffix in {path.suffix for path in plan.paths.values()} if depth or transparency else ():
        try:
            writing.check_output(Path(f"out{suffix}"), depth, transparency)
        except ImageError as error:
            raise console.UsageError(error.cause) from error

    def work(source: Source, page: Page) -> _Result:
        output, place = plan.paths[source], (page.number, page.image_number)
        if batch.is_pdf_name(output) and not is_pdf(source):
            raise ImageError(source, f"only a PDF can be written to {output}")
        new = transform(source, page)
        if isinstance(new, LeftAlone):
            return _Result(*place, left_alone=new)
        if not isinstance(new, Retouched):
            return _Result(*place, [writing.encode_page(output, new, depth)])
        if batch.is_pdf_name(output):
            return _Result(*place, patches=_patches(new))
        if pictures:
            pages = [Page(patch.pixels, page.dpi) for patch in _patches(new)]
        else:
            pages = [Page(new.pixels, page.dpi, timing=page.timing)]
        return _Result(*place, [writing.encode_page(output, one, depth) for one in pages])

    def write(source: Source, results: Iterator[_Result]) -> None:
        output = plan.paths[source]
        results = _with_reasons_printed(source, results, "no picture" if pictures else "left alone")
        with plan.creating(source) as create:
            if pictures:
                _write_pictures(output, results, create)
            else:
                _write_file(source, output, results, create, depth)

    def may_skip(source: Source) -> bool:
        """Whether the output is whole without the pictures of a PDF that are not read."""
        return pictures or batch.is_pdf_name(plan.paths[source])

    return batch.for_each_file(
        plan.pending(), work, write, colour=colour, transparency=transparency, may_skip=may_skip
    )


def _patches(page: Retouched) -> list[Patch]:
    patches = []
    for area in page.areas:
        left, top, right, bottom = box = tuple(map(int, area.box))
        pixels = page.pixels[..., top:bottom, left:right].copy()  # Lets go of the page.
        patches.append(Patch(box, pixels, np.asarray(area.mask, bool)))  # type: ignore[arg-type]
    return patches


def _with_reasons_printed(
    source: Source, results: Iterator[_Result], verdict: str
) -> Iterator[_Result]:
    for result in results:
        if result.left_alone:
            _remark(
                source, result.number, result.image_number, f"{verdict}: {result.left_alone.reason}"
            )
        yield result


def _remark(source: Source, number: int, image_number: int, text: str) -> None:
    image = f", image {image_number}" if image_number > 1 else ""
    console.warn(f"{source}, page {number}{image}: {text}")


def _write_pictures(output: Path, results: Iterator[_Result], create: writing.Create) -> None:
    counts: collections.Counter[int] = collections.Counter()
    for result in results:
        for picture in result.encoded:
            counts[result.number] += 1
            name = outputs.picture_name(output, result.number, counts[result.number])
            writing.write_encoded(name, [picture], create)


def _write_file(
    source: Source,
    output: Path,
    results: Iterator[_Result],
    create: writing.Create,
    depth: int | None,
) -> None:
    first = []  # Up to the first page that changes.
    for result in results:
        first.append(result)
        if not result.left_alone:
            break
    results = itertools.chain(first, results)
    if all(result.left_alone for result in first) and _has_format(source, output):
        with reading(source):
            original, _ = open_source(source)
        with original, create(output) as file:
            shutil.copyfileobj(original, file)
    elif batch.is_pdf_name(output):
        _write_pdf(source, output, results, create)
    else:
        writing.write_encoded(output, _encoded(source, output, results), create, depth)


def _has_format(source: Source, output: Path) -> bool:
    if batch.is_pdf_name(output):
        return is_pdf(source)
    extension = output.suffix.lower().removeprefix(".")
    return any(extension in frame.extensions for frame in first_frames(source))


def _encoded(source: Source, output: Path, results: Iterator[_Result]) -> Iterator[writing.Encoded]:
    """A page that is left alone is read again, since its pixels lack what else it holds."""
    with contextlib.closing(read_frames(source, verify=False)) as frames:
        for result in results:
            yield from result.encoded
            if result.left_alone:
                frame = next(f for f in frames if (f.number, f.image_number) == result[:2])
                yield writing.encode_frame(output, source, frame)


def _write_pdf(
    source: Source, output: Path, results: Iterator[_Result], create: writing.Create
) -> None:
    from halftone_jax.images import pdf_patches  # Slow to import.

    def skip(picture: pdf_patches.PatchedPicture, reason: str) -> None:
        _remark(source, picture.number, picture.image_number, f"left alone: {reason}")

    patched = (
        pdf_patches.PatchedPicture(result.number, result.image_number, result.patches)
        for result in results
        if result.patches
    )
    with create(output) as file:
        pdf_patches.write_patched(source, patched, file, skip)
