"""Times us and our peers in turn, in one process."""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping

import jax


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The best time of each contender on one piece of work, in seconds."""

    work: str
    first_call: float
    ours: float
    peers: Mapping[str, float]

    def __str__(self) -> str:
        peers = "; ".join(
            f"{name} {duration(seconds)} ({seconds / self.ours:.1f}x)"
            for name, seconds in self.peers.items()
        )
        return f"| {self.work} | {duration(self.first_call)} | {duration(self.ours)} | {peers} |"


HEADER = "| Work | First call | Ours | Peers (their time over ours) |\n|---|---|---|---|"


def compare(
    work: str,
    ours: Callable[[], object],
    peers: Mapping[str, Callable[[], object]],
    *,
    rounds: int = 7,
) -> Comparison:
    """Alternates between the contenders, so that a slow spell of the machine hits them all."""
    contenders = [ours, *peers.values()]
    first = [seconds_of(run) for run in contenders]
    best = [math.inf, *first[1:]]
    for _ in range(rounds):
        for index, run in enumerate(contenders):
            spent = 0.0
            while spent < 0.04:  # Short jobs get more tries.
                seconds = seconds_of(run)
                best[index], spent = min(best[index], seconds), spent + seconds
    return Comparison(work, first[0], best[0], dict(zip(peers, best[1:], strict=True)))


def seconds_of(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start


def cell(first: float, later: float, mebibytes: int) -> str:
    """An entry in a table of sizes."""
    return f"{duration(first)}, {duration(later)}, {mebibytes} MiB"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"
