"""How fine must a scan be for the papers' classifiers, and for `identify`, to name the method?"""

import dataclasses

import numpy as np

import halftone_jax as hj
from experiments import samples
from experiments.datasets import PhotoReader
from experiments.reports import Report, Table
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.guo import cnn_training, patch_sets
from experiments.studies.guo.cnn_flags import CnnSettings
from experiments.studies.zeng.srkda_flags import SrkdaSettings
from halftone_jax.data import distortions
from halftone_jax.features.pair_vectors import PairFeatures
from halftone_jax.models import srkda

_THRESHOLDED = "+rotate:-1-1"  # A sheet never lies quite straight. This step thresholds too.


@dataclasses.dataclass(frozen=True)
class Settings(CnnSettings, SrkdaSettings):
    resolutions: tuple[float, ...] = flag(
        (0.5, 1.0, 1.5, 2.0, 3.0), "The scan's pixels to one of the printer's.", minimum=0.2
    )


def run(settings: Settings, folder: RunFolder) -> Report:
    cnn_training.check_devices(settings)
    reader = PhotoReader(settings)
    by_resolution = {
        f"{resolution:g}": _accuracies(resolution, settings, reader, folder)
        for resolution in settings.resolutions
    }
    columns = list(next(iter(by_resolution.values())))
    rows = [
        [name, *(f"{100 * row[c]:.0f}" for c in columns)] for name, row in by_resolution.items()
    ]
    return Report(
        results={"by_resolution": by_resolution, "photos": reader.summary()},
        tables=[Table("Test scans, %", ["Pixels to a dot", *columns], rows)],
        notes=[
            *reader.notes(),
            "Digital halftones are printed with dot gain, grain and blur, and scanned in 1 bit "
            "with up to a degree of skew, or straight and in gray.",
            "SRKDA and the CNN are trained on 1-bit scans at each resolution, and guessing gives "
            f"them {100 / len(settings.class_names):.0f}%. The shipped identify chooses "
            "among all its methods, or gives no name.",
        ],
    )


def gray_scan(resolution: float) -> str:
    """The distortions of printing a digital halftone and scanning it straight, in gray."""
    # The ink blurs by half a dot, and the optics by half a pixel of the scan.
    blur = 0.5 * np.hypot(1, 1 / resolution)
    sampling = f"sample:{0.99 * resolution:g}-{1.01 * resolution:g}"
    return f"dot_gain:0.1+paper:0.02+blur:{blur:.2f}+{sampling}+noise:0.0002"


def _accuracies(
    resolution: float, settings: Settings, reader: PhotoReader, folder: RunFolder
) -> dict[str, float]:
    scanned = dataclasses.replace(settings, distortion=gray_scan(resolution) + _THRESHOLDED)
    steps, classes = scanned.distortion_steps, np.array(settings.class_names)
    pairs = PairFeatures("m10", round(5 * max(resolution, 1)), settings.block or None)
    views = [samples.View(extractor, steps) for extractor in (pairs, samples.unchanged)]
    views.append(samples.View(samples.unchanged, distortions.parse(gray_scan(resolution))))
    data = samples.extract(reader, scanned, views)
    train, validation, test = settings.split_scenes(data.scenes)
    features, bilevel, gray = (data.features[view] for view in views)
    model = settings.tune(features, data.labels, train, validation)[0]
    figures = {"SRKDA": np.mean(srkda.predict(model, features[test]) == data.labels[test])}

    name, rule = f"{resolution:g}", settings.patch_rule
    sets = patch_sets.cut(reader, scanned, [rule], None)[0][rule]
    network, _ = cnn_training.fit(
        scanned, sets, folder.checkpoints / name, folder.tensorboard / name
    )
    votes = cnn_training.score(network, sets.test, settings.class_names).by_vote
    figures["CNN"] = np.mean(votes.answers == sets.test.labels)

    for kind, scans in (("1-bit", bilevel[test]), ("gray", gray[test].clip(0, 1))):
        names = np.array([answer.method or "" for answer in hj.identify(scans)])
        is_right = names == classes[data.labels[test]]
        figures[f"identify, {kind}: right"] = is_right.mean()
        figures[f"identify, {kind}: wrong"] = np.mean(~is_right & (names != ""))
    return {column: float(figure) for column, figure in figures.items()}
