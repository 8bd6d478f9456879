"""A figure over several seeds: its mean and spread, and whether two settings differ or tie."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from experiments import metrics

LEVEL = 0.05
_EXPLANATION = (
    "Each figure is the mean over {count} seeds, and its spread their standard deviation. A seed "
    "fixes the split, the draws and the first weights. Where a difference is tested, it is a tie "
    f"unless a paired t-test gives p < {LEVEL}. Few seeds can miss a small one."
)
_FLIPS = 10_000


@dataclasses.dataclass(frozen=True)
class Runs:
    """The same entry of each seed's results.json. Index it as you would one of them."""

    each: Sequence[Any]

    def __getitem__(self, key: str | int) -> Runs:
        return Runs([entry[key] for entry in self.each])

    def __iter__(self) -> Iterator[Runs]:
        return map(Runs, zip(*self.each, strict=True))

    def items(self) -> list[tuple[str, Runs]]:
        """Under the keys that every seed has. A rare class may miss one's test set."""
        return [(key, self[key]) for key in self.first if all(key in run for run in self.each)]

    @property
    def first(self) -> Any:
        return self.each[0]

    @property
    def repeated(self) -> bool:
        return len(self.each) > 1

    def mean(self) -> float:
        return float(np.mean(self.each))

    @property
    def rates(self) -> Sequence[float]:
        """Of an entry that is an `Accuracy`."""
        return self["value"].each

    @property
    def accuracy(self) -> str:
        """An `Accuracy` for a table, with what `legend` names in brackets."""
        return percent(self.rates) if self.repeated else str(metrics.Accuracy(**self.first))

    @property
    def legend(self) -> str:
        return "% (spread)" if self.repeated else "% (95% interval)"

    def notes(self) -> list[str]:
        """Of whole results: the notes that hold for every seed, and how to read the tables."""
        first, *others = (results.get("notes", []) for results in self.each)
        shared = [note for note in first if all(note in notes for notes in others)]
        return shared + [_EXPLANATION.format(count=len(self.each))] * self.repeated


def percent(rates: Sequence[float], digits: int = 2) -> str:
    """The mean of rates from 0 to 1, and their standard deviation if there are several."""
    spread = f" ({100 * np.std(rates, ddof=1):.{digits}f})" if len(rates) > 1 else ""
    return f"{100 * np.mean(rates):.{digits}f}{spread}"


def difference(rates: Sequence[float], reference: Sequence[float]) -> str:
    """The gain in points over the reference, whose rates are of the same seeds; or a tie."""
    gains = np.subtract(rates, reference)
    p = paired_p(gains)
    return f"{100 * gains.mean():+.2f}, p = {p:.3f}" if p < LEVEL else f"tie, p = {p:.2f}"


def paired_p(gains: np.ndarray) -> float:
    """The two-sided p of a paired t-test. With no variance to test by, only the signs count."""
    if np.ptp(gains) <= 1e-12:
        return sign_flip_p(gains)
    t = gains.mean() / gains.std(ddof=1) * np.sqrt(len(gains))
    return float(2 * special.stdtr(len(gains) - 1, -abs(t)))


def sign_flip_p(gains: np.ndarray) -> float:
    """The chance of so large a sum if each gain could as well have been a loss."""
    gains = gains[abs(gains) > 1e-12]
    observed = abs(gains.sum()) - 1e-12
    if 2 ** len(gains) <= _FLIPS:
        signs = np.array(list(itertools.product((-1, 1), repeat=len(gains))))
        return float(np.mean(abs(signs @ gains) >= observed))
    random = np.random.default_rng(0)
    sums = (gains @ random.choice((-1, 1), len(gains)) for _ in range(_FLIPS - 1))
    return (1 + sum(abs(total) >= observed for total in sums)) / _FLIPS
