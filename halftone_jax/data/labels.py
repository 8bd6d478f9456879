"""Lists labelled files: a folder for each class, or a CSV table."""

import collections
import csv
import dataclasses
import io
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from halftone_jax import images

PARTS = ("train", "validation", "test")

_PART_OF = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_HEADINGS = {
    "file": ("file", "filename", "filepath", "path", "image"),
    "label": ("label", "class", "method"),
    "method": ("method", "label", "class"),
    "group": ("group", "scene"),
}


class TableRow(NamedTuple):
    """A line of a table. `origin` is "FILE, line N", and `cells` are by column, "" where absent."""

    origin: str
    path: Path
    cells: Mapping[str, str]


@dataclasses.dataclass(frozen=True, slots=True)
class LabelledFile:
    """A ready-made halftone that has been found but not yet read.

    Attributes:
        name: Its path within the folder, or as the table has it.
        path: The file.
        label: The name of its class.
        group: The table's group, or else the file's name without folder, suffix and label.
        part: One of `PARTS`, or "" where the split is not given.
        scene: A number shared by the files of one group and part.
    """

    name: str
    path: Path
    label: str
    group: str
    part: str = ""
    scene: int = 0


def find_labelled(source: Path) -> list[LabelledFile]:
    """The files of a table, of SOURCE/CLASS/, or of SOURCE/train/CLASS/ and its like.

    Raises:
        ValueError: That names the empty class, the missing column or file, or the faulty line.
    """
    if not source.exists():
        raise ValueError(f"there is no folder or table at {source}")
    found = list(_in_folders(source) if source.is_dir() else _in_table(source))
    scenes = {key: n for n, key in enumerate(sorted({(f.part, f.group) for f in found}))}
    return [dataclasses.replace(file, scene=scenes[file.part, file.group]) for file in found]


def read_table(table: Path, label: str, optional: Sequence[str] = ()) -> list[TableRow]:
    """The rows of a CSV file as spreadsheets save it, and as people type it.

    Cells are split at commas, semicolons or tabs, whichever gives a header with the columns
    "file" and `label`. Lines above the header and empty rows are passed over. Paths are relative
    to the table.

    Raises:
        ValueError: That names the missing column, or the faulty line.
    """
    rows: dict[str, TableRow] = {}
    for line, cells in _records(table, ("file", label), optional):
        origin = f"{table}, line {line}"
        if missing := [column for column in ("file", label) if not cells[column]]:
            raise ValueError(f"{origin}: the {missing[0]} is missing")
        cells["file"] = _as_on_disk(table.parent, cells["file"])
        if not os.path.isfile(path := table.parent / cells["file"]):
            raise ValueError(f"{origin}: there is no file {path}")
        first = rows.setdefault(os.path.normpath(path), TableRow(origin, path, cells))
        if any(fold(first.cells[column]) != fold(cells[column]) for column in (label, *optional)):
            raise ValueError(f"{origin}: {cells['file']} is listed otherwise in {first.origin}")
    if not rows:
        raise ValueError(f"{table} lists no files")
    return list(rows.values())


def fold(text: str) -> str:
    """What is left of a typed word without its case, its stray spaces and a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def _as_on_disk(folder: Path, name: str) -> str:
    """A table from Windows has backslashes, and macOS spells accents its own way."""
    slashed = os.path.expanduser(name.replace("\\", "/"))
    spellings = name, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    return next((text for text in spellings if os.path.isfile(folder / text)), name)


def _records(
    table: Path, required: Sequence[str], optional: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        text = table.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{table} is not UTF-8 text; save it as CSV in UTF-8") from error
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _find_header(table, lines, required)
    places = {column: _place(column, header) for column in (*required, *optional)}
    for column, place in places.items():
        if place is not None and header.count(header[place]) > 1:
            raise ValueError(f"{table} has more than one column {column}")
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    line = start + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record] + [""] * len(header)
            chosen = {name: "" if at is None else cells[at] for name, at in places.items()}
            if any(cells[len(header) :]):
                raise ValueError(f"{table}, line {line}: more cells than the header has")
            if any(re.search(rf"\n.*{delimiter}", cell) for cell in cells):
                raise ValueError(f"{table}, line {line}: a quotation mark is not closed")
            if any(cells) and _headings(record) != header:
                yield line, chosen
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{table}, line {line}: {error}") from error


def _find_header(
    table: Path, lines: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """How many lines end with the header, its delimiter, and its headings."""
    fewest_missing = list(required)
    for number, line in enumerate(lines[:100], 1):
        for delimiter in ",;\t":
            cells = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            header = _headings(next(cells))
            missing = [column for column in required if _place(column, header) is None]
            if not missing:
                return number, delimiter, header
            fewest_missing = min(fewest_missing, missing, key=len)
    raise ValueError(
        f"{table} has no column {' and no column '.join(fewest_missing)}; "
        f"start it with a header such as {','.join(required)}"
    )


def _headings(record: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", fold(cell)) for cell in record]


def _place(column: str, header: Sequence[str]) -> int | None:
    names = _HEADINGS.get(column) or _headings([column])
    return next((header.index(name) for name in names if name in header), None)


def _in_table(table: Path) -> Iterator[LabelledFile]:
    rows = read_table(table, "label", ("group", "split"))
    spellings: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
    for row in rows:
        spellings[fold(row.cells["label"])][row.cells["label"]] += 1
    has_split, part_of_group = any(row.cells["split"] for row in rows), dict[str, str]()
    for origin, path, cells in sorted(rows, key=lambda row: row.cells["file"]):
        label = spellings[fold(cells["label"])].most_common(1)[0][0]
        group, part = fold(cells["group"]), _PART_OF.get(fold(cells["split"]), "")
        if has_split and not part:
            raise ValueError(f"{origin}: the split {cells['split']!r} is not {', '.join(PARTS)}")
        if group and part_of_group.setdefault(group, part) != part:
            raise ValueError(
                f"{origin}: the group {cells['group']} is in both {part_of_group[group]} and {part}"
            )
        yield LabelledFile(cells["file"], path, label, group or _group_by_name(path, label), part)


def _in_folders(root: Path) -> Iterator[LabelledFile]:
    folders = _subfolders(root)
    is_split = all(fold(folder.name) in _PART_OF for folder in folders)
    for parent in folders if is_split else [root]:
        part = _PART_OF[fold(parent.name)] if is_split else ""
        for folder in _subfolders(parent):
            if not (paths := images.find_images(folder)):
                raise ValueError(f"the class {folder.name} is empty: no images in {folder}")
            for path in paths:
                name, group = path.relative_to(root).as_posix(), _group_by_name(path, folder.name)
                yield LabelledFile(name, path, folder.name, group, part)


def _subfolders(parent: Path) -> list[Path]:
    paths = sorted(p for p in parent.iterdir() if not p.name.startswith((".", "__MACOSX")))
    loose = [path.name for path in paths if images.is_image_name(path) and path.is_file()]
    folders = [path for path in paths if path.is_dir()]
    if loose or not folders:
        found = f"{loose[0]} lies in no class's folder" if loose else "it has no subfolders"
        raise ValueError(f"{parent} needs a folder for each class, and {found}")
    return folders


def _group_by_name(path: Path, label: str) -> str:
    """cat.png, Cat.tif and cat_floyd-steinberg.png in the class floyd_steinberg are all "cat"."""
    stem, words = (" ".join(re.findall(r"[^\W_]+", fold(text))) for text in (path.stem, label))
    return f" {stem} ".replace(f" {words} ", " ", 1).strip()
