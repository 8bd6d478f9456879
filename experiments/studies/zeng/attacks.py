"""What Zeng et al. left open: scaling and rotation, and also JPEG and small crops."""

import dataclasses

import numpy as np

from experiments import mistakes, samples
from experiments.datasets import PhotoReader
from experiments.predictions import Predictions
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.zeng import srkda as single_run
from halftone_jax import plots
from halftone_jax.data import distortions
from halftone_jax.models import srkda


@dataclasses.dataclass(frozen=True)
class Settings(single_run.Settings):
    attacks: tuple[str, ...] = flag(
        ("scale:1-3", "rotate:0-10", "jpeg:75", "crop:64"),
        "Each as for --distortion, which is applied before it.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for attack in self.attacks:
            distortions.parse(attack)
        if not self.train_on_distortion:
            raise ValueError("this study always trains both with and without each attack")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings)
    clean = samples.View(settings.features, settings.distortion_steps)
    views = {"none": clean} | {
        attack: clean._replace(steps=clean.steps + distortions.parse(attack))
        for attack in settings.attacks
    }
    data = samples.extract(reader, settings, views.values())
    train, validation, test = settings.split_scenes(data.scenes)

    def predict(model: srkda.Model, view: samples.View) -> Predictions:
        return single_run.predict(model, data, view, test, settings)

    models = {
        attack: settings.tune(data.features[view], data.labels, train, validation)[0]
        for attack, view in logs.progress(views.items(), "attacks")
    }
    prepared = {attack: predict(models[attack], view).accuracy() for attack, view in views.items()}
    unprepared = {
        attack: predict(models["none"], view).accuracy() for attack, view in views.items()
    }
    columns = {"trained on the attack": prepared, "trained without it": unprepared}
    first = views[settings.attacks[0]]
    predictions = predict(models[settings.attacks[0]], first)
    return Report(
        results={
            "accuracy": np.mean([prepared[attack].value for attack in settings.attacks]),
            "trained_with": prepared,
            "trained_without": unprepared,
            "chosen": {name: {"gamma": m.gamma, "ridge": m.ridge} for name, m in models.items()},
            "photos": reader.summary(),
        },
        notes=[*reader.notes(), f"Guessing gives {100 / len(settings.class_names):.2f}%."],
        figures={
            "accuracy": plots.accuracy_dots(
                list(views),
                {
                    name: list(map(dataclasses.astuple, column.values()))
                    for name, column in columns.items()
                },
            ),
            **mistakes.figures(predictions, reader, settings, first.steps),
        },
        predictions=predictions,
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    columns = {"trained_with": "Trained on the attack", "trained_without": "Trained without it"}
    rows = [
        [attack, *(runs[key][attack].accuracy for key in columns)]
        for attack in runs["trained_with"].first
    ]
    title = f"{settings.features.name} + SR on the test photos, {runs.legend}"
    return [Table(title, ["Attack", *columns.values()], rows)]
