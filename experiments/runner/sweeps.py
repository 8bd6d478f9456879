"""--sweep and --seeds: an ordinary run for each combination of values."""

import itertools
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from experiments import hosts
from experiments.runner.flagfiles import Argument

_LONGEST_NAME = 200


def combinations(axes: Mapping[str, Sequence[str]]) -> dict[str, list[Argument]]:
    """The flags that set each run apart, by the name of its folder. The last axis runs fastest."""
    runs = {}
    for values in itertools.product(*axes.values()):
        pairs = list(zip(axes, values, strict=True))
        name = ",".join(f"{flag}={quote(value, safe=',+')}" for flag, value in pairs)
        if len(name) > _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME]}-{zlib.crc32(name.encode()):08x}"
        runs[name] = [Argument(flag, value, "--sweep: ") for flag, value in pairs]
    return runs


def begun_first(names: Sequence[str], parent: Path) -> list[str]:
    """The order to run in. So other photos are refused before a new run has been made of them."""
    begun = hosts.share([int((parent / name).exists()) for name in names])
    return [names[index] for index in sorted(range(len(names)), key=lambda index: -begun[index])]
