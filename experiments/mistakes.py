"""Pictures of a classifier's worst mistakes. Their halftones are made, or read, once more."""

from typing import TYPE_CHECKING

from experiments import samples
from experiments.datasets import ClassSettings, PhotoReader
from experiments.predictions import Predictions
from halftone_jax import plots

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SHOWN = 8


def figures(
    predictions: Predictions,
    reader: PhotoReader,
    settings: ClassSettings,
    steps: samples.Steps | None = None,
) -> dict[str, Figure]:
    """For a report: none without mistakes. `steps` distorted the test images, if no flag did."""
    rows, classes = predictions.worst(_SHOWN), predictions.classes
    wanted = {(predictions.names[row], predictions.labels[row]): row for row in rows}
    if not wanted:
        return {}
    view = samples.View(samples.unchanged, settings.distortion_steps if steps is None else steps)
    names = {name for name, _ in wanted}
    shown: dict = {}
    batches = reader.stream(
        [f for f in reader.files if f.name in names], samples.batch_size(settings)
    )
    only = [settings.class_names[label] for label in sorted({label for _, label in wanted})]
    for batch in samples.stream(batches, settings, [view], only):
        keys = zip(batch.names, batch.labels, strict=True)
        shown |= dict(zip(keys, batch.features[view], strict=True))
    pictures = []
    for (name, label), row in wanted.items():
        answer = classes[predictions.answers[row]] if predictions.answers[row] >= 0 else "nothing"
        if predictions.confidences is not None:
            answer += f" ({predictions.confidences[row]:.0%})"
        if (name, label) in shown:
            pictures.append(([name, classes[label], f"taken for {answer}"], shown[name, label]))
    return {"mistakes": plots.captioned_halftones(pictures)}
