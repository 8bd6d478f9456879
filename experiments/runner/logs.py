"""Progress bars, remarks and live curves, from the first process only."""

import contextlib
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tqdm import tqdm

from experiments import hosts
from halftone_jax.core.files import printable

_ON_THE_BAR = ("loss", "validation_accuracy")


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A progress bar, which redraws rarely when it goes to a log."""
    interval = 0.1 if sys.stderr.isatty() else 10
    return tqdm(items, description, disable=not hosts.is_first(), mininterval=interval, **options)


def info(message: str) -> None:
    """Prints one line above the progress bars."""
    if hosts.is_first():
        tqdm.write(printable(message), file=sys.stderr)


def follow(
    reports: Iterable[dict[str, float]], events: Path, *, steps: int
) -> list[dict[str, float]]:
    """Collects the reports of `training.train`, showing each on a bar and to TensorBoard.

    Args:
        reports: Each has a `step`. Every other figure becomes a curve.
        events: The folder for this network's curves. Its name labels the bar.
        steps: How many there will be in all.
    """
    from tensorboardX import SummaryWriter  # Slow to import, and only trainers need it.

    collected = []
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(
            # The latest pace alone, because a resumed run's earlier reports come all at once.
            progress(None, events.name, total=steps, unit="step", smoothing=1, miniters=1)
        )
        if hosts.is_first():
            shutil.rmtree(events, ignore_errors=True)  # A resumed run repeats its earlier reports.
            writer = stack.enter_context(SummaryWriter(str(events), flush_secs=1))
        for report in reports:
            collected.append(report)
            for name in report.keys() - {"step"} if hosts.is_first() else ():
                writer.add_scalar(name, report[name], int(report["step"]))
            shown = {name: f"{report[name]:.4f}" for name in _ON_THE_BAR if name in report}
            bar.set_postfix(shown, refresh=False)
            bar.update(report["step"] - bar.n)
    return collected
