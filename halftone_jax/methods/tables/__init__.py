"""The numbers that define the catalog's methods, each with its credit. Users add their own."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def read_table[T](table: str, build: Callable[[Any], T]) -> dict[str, T]:
    """Builds each entry of a JSON file. A mistake is a ValueError that says where it is."""
    path = FOLDER / f"{table}.json"
    place, built = str(path), {}
    try:
        for name, entry in json.loads(path.read_bytes(), object_pairs_hook=by_name).items():
            place = f"{path}, {name}"
            built[name] = build(entry)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{place}: {cause}") from error
    return built


def named[T](name: str, entries: Mapping[str, T], kind: str) -> T:
    """The entry of this name, whatever its case and with hyphens or spaces for underscores."""
    key = name if name in entries else re.sub(r"[-\s]+", "_", name.strip().lower())
    if key not in entries:
        [nearest] = difflib.get_close_matches(key, entries, n=1, cutoff=0)
        raise ValueError(f"unknown {kind} {name!r}; did you mean {nearest!r}?")
    return entries[key]


def by_name[T](pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """`dict`, except that no entry may replace another."""
    entries: dict[str, T] = {}
    for name, entry in pairs:
        if name in entries:
            raise ValueError(f"the name {name!r} is given twice")
        entries[name] = entry
    return entries
