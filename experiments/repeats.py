"""A figure over several seeds: its mean and spread, and whether two settings differ or tie."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from experiments.reports import Report, Table

LEVEL = 0.05
EXPLANATION = (
    "Each figure is the mean over the seeds, with their standard deviation in brackets. A seed "
    "fixes the split, the draws and the first weights."
)
TIES = (
    f"A difference is a tie unless a paired t-test over the seeds gives p < {LEVEL}. So few seeds "
    "can miss a small difference."
)
_FLIPS = 10_000


def entry_at(results: Any, *path: str | int) -> Any:
    """What these keys lead to in a results.json."""
    for key in path:
        results = results[key]
    return results


def rates_at(results: Sequence[Mapping[str, Any]], *path: str | int) -> list[float]:
    """From each seed's results.json, the value of the `Accuracy` that these keys lead to."""
    return [entry_at(run, *path, "value") for run in results]


def report(results: Sequence[Mapping[str, Any]], tables: Sequence[Table], *notes: str) -> Report:
    """What a study's `over_seeds` returns."""
    counts = f"{results[0]['photos']['count']} photos. Seeds: {len(results)}."
    return Report({}, tables, [counts, EXPLANATION, *notes])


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
