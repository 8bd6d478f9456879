"""Two rivals in Guo and Sankarasrinivasan's Table I: Zhang's sparse auto-encoder on entropy
patches, and the extreme learning machine (ELM) on SHA features."""

import dataclasses
import functools

import optax
from flax import nnx

from experiments import metrics, repeats, settings
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.guo import auto_encoder, cnn_training, extreme_learning, patch_sets
from experiments.studies.guo.cnn_flags import PatchSettings
from halftone_jax.features import patches
from halftone_jax.models import cnn, training
from halftone_jax.models.checkpoints import Checkpoints

ENCODER, MACHINE = "Auto-encoder", "ELM"
PAPER = {
    ENCODER: {
        "ordered": (4, 100),
        "error_diffusion": (6, 97.3),
        "dot_diffusion": (3, 89.3),
        "iterative": (1, 100),
        "all": (14, 96.65),
    },
    MACHINE: {
        "ordered": (4, 99.6),
        "error_diffusion": (8, 97.2),
        "dot_diffusion": (3, 94.7),
        "iterative": (1, 100),
        "multitone": (2, 99.4),
        "all": (18, 97),
    },
}
"""Table I's classes and rate in percent, by family."""

_BATCH, _STEPS_PER_CALL = 200, 60


@dataclasses.dataclass(frozen=True)
class Settings(PatchSettings):
    patch_size: int = flag(16, "The side of a patch.", minimum=8, maximum=256)
    patch_rule: str = flag("entropy", "Which patches are effective.", choices=patches.RULES)
    patch_floor: int = flag(64, "Each image keeps its best this many.", minimum=1)
    widths: tuple[int, ...] = flag((400, 100), "The units of each auto-encoder.", minimum=1)
    pretraining_epochs: float = flag(1.0, "For each auto-encoder.", minimum=1e-6)
    epochs: float = flag(8.0, "For the whole network, with labels.", minimum=1e-6)
    learning_rate: float = flag(1e-2, "Adam's, at the start of each stage.", minimum=1e-12)
    hidden: int = flag(2000, "The ELM's random units.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size < patches.PAPER_SIZE:
            raise FlagError(f"--size must be at least {patches.PAPER_SIZE}")

    @property
    def least_side(self) -> int:
        return max(self.patch_size, patches.PAPER_SIZE)


def run(settings: Settings, folder: RunFolder) -> Report:
    reader, rule = PhotoReader(settings), settings.patch_rule
    by_rule, features = patch_sets.cut(reader, settings, [rule], extreme_learning.sha_features)
    sets, classes = by_rule[rule], settings.class_names

    model = _train_encoder(settings, sets.train, folder)
    votes, by_patch, _ = cnn_training.score(model, sets.test, classes)
    machines = extreme_learning.fit_each(
        features[0],
        sets.train.labels,
        hidden=settings.hidden,
        ridges=extreme_learning.RIDGES,
        seed=settings.seed,
    )
    labels, scenes = sets.validation.labels, sets.validation.scenes
    machine = max(machines, key=lambda m: metrics.accuracy(labels, m(features[1]), scenes).value)
    answers = dataclasses.replace(votes, answers=machine(features[2]), confidences=None)

    results = {
        "accuracy": votes.accuracy().value,
        "per_family": {
            name: {f: said.accuracy(members).value for f, members in settings.families().items()}
            for name, said in {ENCODER: votes, MACHINE: answers}.items()
        },
        "patch_accuracy": by_patch.value,
        "validation_patch_accuracy": cnn_training.score(
            model, sets.validation, classes
        ).by_patch.value,
        "photos": reader.summary(),
    }
    return Report(results, notes=[*reader.notes(), *_reconstruction(settings)], predictions=votes)


def _train_encoder(flags: Settings, part: patch_sets.PatchSet, folder: RunFolder) -> nnx.Module:
    """Each layer alone and without labels, and then all with the softmax."""
    model = auto_encoder.StackedEncoder(
        len(flags.class_names),
        patch_size=flags.patch_size,
        widths=flags.widths,
        rngs=nnx.Rngs(flags.seed),
    )
    stages: dict[str, tuple[training.Loss, float]] = {
        f"layer_{layer + 1}": (
            functools.partial(auto_encoder.pretraining_loss, layer),
            flags.pretraining_epochs,
        )
        for layer in range(len(flags.widths))
    }
    stages["softmax"] = cnn.cross_entropy, flags.epochs
    size = min(_BATCH, len(part.pixels))
    batches = training.shuffled_batches(
        (part.pixels, part.patch_labels), size=size, seed=flags.seed
    )
    for name, (loss, epochs) in stages.items():
        steps = max(round(epochs * (len(part.pixels) // size)), 1)
        reports = training.train(
            model,
            optax.adam(optax.cosine_decay_schedule(flags.learning_rate, steps)),
            loss,
            batches,
            steps=steps,
            report_every=steps,
            checkpoints=Checkpoints(folder.checkpoints / name, settings.fixed_texts(flags)),
            steps_per_call=_STEPS_PER_CALL,
        )
        logs.follow(reports, folder.tensorboard / name, steps=steps)
    return model


def _reconstruction(flags: Settings) -> list[str]:
    side = f"{flags.patch_size}x{flags.patch_size}"
    return [
        "Both methods are reconstructed from Guo and Sankarasrinivasan's description of them, so "
        "every size and rate is ours, and the originals may be stronger. The paper's figures are "
        "for fewer classes and other photos.",
        f"The auto-encoder has sigmoid layers of {' and '.join(map(str, flags.widths))} units. "
        f"Each is pretrained to rebuild its input at a mean activity of {auto_encoder.ACTIVITY:g} "
        f"(--pretraining_epochs={flags.pretraining_epochs:g}), and then all are tuned with the "
        f"softmax (--epochs={flags.epochs:g}) on {flags.patches_in(0):,} patches of {side} a "
        f"class. An image's best {flags.patch_floor} by the {flags.patch_rule} rule vote.",
        f"The ELM has {flags.hidden:,} random sigmoid units on the logarithms of the four SHA "
        "curves of a whole halftone. Its ridge is chosen on validation photos.",
    ]


def tables(flags: Settings, runs: Runs) -> list[Table]:
    rows = []
    for family, members in flags.families().items():
        row: list[object] = [family, len(members)]
        for name, published in PAPER.items():
            row.append(repeats.percent(runs["per_family"][name][family].each))
            row.append("{1:g} on {0}".format(*published[family]) if family in published else "")
        rows.append(row)
    header = [
        "Family",
        "Classes",
        ENCODER,
        "Paper, on its classes",
        MACHINE,
        "Paper, on its classes",
    ]
    return [Table("Test halftones named right, %", header, rows)]
