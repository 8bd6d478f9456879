"""The flags of every study that trains a network on patches."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import optax
from flax import nnx

from experiments.datasets import CLASSES_HELP, SplitSettings
from experiments.runner.flagfiles import FlagError
from experiments.settings import flag
from halftone_jax.core import user_code
from halftone_jax.features import patches
from halftone_jax.features.orientations import ORIENTATIONS
from halftone_jax.features.sha import SMALLEST
from halftone_jax.models.cnn import CNN, PADDINGS, adam
from halftone_jax.models.own_network import OwnNetwork
from halftone_jax.models.patch_classifier import PatchNetwork

AUGMENTATIONS = {
    "none": ("upright",),
    "mirror": ("upright", "flip_left_right"),
    "turns": ORIENTATIONS,
}
_WARMUP_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class PatchSettings(SplitSettings):
    """Which patches are cut, and how many. The defaults are the paper's."""

    classes: tuple[str, ...] = flag(("guo",), CLASSES_HELP)

    patch_size: int = flag(32, "The side of a patch.", minimum=SMALLEST, maximum=256)
    patches_per_class: int = flag(10_000, "Shared out by --split.", minimum=1)
    patch_rule: str = flag("sha", "Which patches are effective.", choices=patches.RULES)
    correlation: str = flag(
        patches.CORRELATION,
        "How the sha rule makes one coefficient of its three curves.",
        choices=patches.CORRELATIONS,
        formerly="standardised",
    )
    patch_threshold: float = flag(
        patches.THRESHOLD, "The sha rule keeps every patch above it.", minimum=-1, maximum=1
    )
    patch_floor: int = flag(patches.FLOOR, "Each image keeps its best this many.", minimum=1)
    class_thresholds: bool = flag(
        False, "Clustered classes take the paper's 0.4, on training photos only."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.patch_size > self.size:
            raise FlagError(f"--patch_size={self.patch_size} exceeds --size={self.size}")

    @property
    def least_side(self) -> int:
        return self.patch_size

    def describe_patches(self) -> str:
        return (
            f"An image's effective patches are its best {self.patch_floor}, and under the sha rule "
            f"all whose correlation ({self.correlation}) is above {self.patch_threshold:g}."
        )

    def families(self) -> dict[str, list[int]]:
        """The labels of each family's classes, and of "all"."""
        members: dict[str, list[int]] = {}
        for label, name in enumerate(() if self.halftones else self.class_names):
            members.setdefault(self.family_of(name), []).append(label)
        return members | {"all": list(range(len(self.class_names)))}

    def patches_in(self, part: int) -> int:
        """Each class's patches for training (0) or validation (1)."""
        return max(round(self.patches_per_class * self.split[part] / sum(self.split)), 1)


@dataclasses.dataclass(frozen=True)
class CnnSettings(PatchSettings):
    """The network and its schedule. The defaults are the paper's."""

    network: str = flag("", "Your own Flax NNX module, in place of the paper's CNN: FILE.py:CLASS.")
    widths: tuple[int, ...] = flag((32, 32, 64), "The filters in each convolution.", minimum=1)
    layers: int = flag(
        0, "Drop or repeat the width before the last to get this many; 0: as given.", minimum=0
    )
    kernel_size: int = flag(3, "The side of the filters.", minimum=1)
    pooling: bool = flag(False, "2x2 max pooling after each convolution.")
    padding: str = flag("valid", "Of the convolutions.", choices=PADDINGS)
    hidden: int = flag(128, "The width of the first dense layer.", minimum=1)

    epochs: float = flag(100.0, "Passes over the training patches.", minimum=1e-6)
    batch_size: int = flag(200, "Patches in a step, over all devices.", minimum=1)
    learning_rate: float = flag(1e-4, "Adam's, at its highest.", minimum=1e-12)
    dense_learning_rate: float = flag(
        0.0, "The same for the first dense layer; 0: as the others.", minimum=0
    )
    position_decay: float = flag(
        0.0,
        "Each step pulls that layer's weights this far toward their mean over the patch.",
        minimum=0,
        maximum=1,
    )
    schedule: str = flag(
        "constant",
        "one_cycle rises for a tenth of the steps, then falls to zero along a cosine.",
        choices=("constant", "one_cycle"),
    )
    augmentation: str = flag(
        "none",
        "Each training patch is shown mirrored at random, or in any of the eight orientations.",
        choices=tuple(AUGMENTATIONS),
    )
    half_precision: bool = flag(False, "Multiply in bfloat16, which is faster on a CPU with AMX.")
    report_every: int = flag(
        720, "Steps between checkpoints and points of the curves.", minimum=1, may_change=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        classes = 2 if self.halftones else len(self.class_names)  # Files are listed later.
        count = self.patches_in(0) * classes
        if count < self.batch_size and not self.halftones:
            raise FlagError(
                f"--batch_size={self.batch_size} exceeds the {count} training patches; "
                "raise --patches_per_class"
            )
        if self.half_precision and self.network:
            raise FlagError("--half_precision is for the paper's CNN; --network sets its own")
        # Refuses an impossible network before any work is done.
        shape = jax.ShapeDtypeStruct((2, self.patch_size, self.patch_size), "uint8")
        if self.network:
            jax.eval_shape(lambda pixels: self.new_model(classes)(pixels), shape)
        else:
            nnx.eval_shape(lambda: self.new_model(classes))

    @property
    def layer_widths(self) -> tuple[int, ...]:
        """`widths`, brought to `layers` entries."""
        *early, last = self.widths
        count = (self.layers or len(self.widths)) - 1
        return (*[*early, *(early or [last])[-1:] * count][:count], last)

    def new_model(self, classes: int) -> PatchNetwork:
        build: Callable[..., PatchNetwork]
        build = functools.partial(CNN, half_precision=self.half_precision)
        if self.network:
            build = functools.partial(OwnNetwork, user_code.load(self.network), name=self.network)
        return build(
            classes,
            widths=self.layer_widths,
            kernel_size=self.kernel_size,
            pooling=self.pooling,
            padding=self.padding,
            hidden=self.hidden,
            patch_size=self.patch_size,
            rngs=nnx.Rngs(self.seed),
        )

    def optimizer(self, model: PatchNetwork, steps: int) -> optax.GradientTransformation:
        def scheduled(peak: float) -> optax.ScalarOrSchedule:
            if self.schedule == "constant":
                return peak
            return optax.warmup_cosine_decay_schedule(0, peak, int(_WARMUP_SHARE * steps), steps)

        if not isinstance(model, CNN):
            return optax.adam(scheduled(self.learning_rate))
        return adam(
            model,
            scheduled(self.learning_rate),
            dense_rate=scheduled(self.dense_learning_rate or self.learning_rate),
            position_decay=self.position_decay,
        )

    def describe_schedule(self, steps: int) -> str:
        rate = "at a constant" if self.schedule == "constant" else "on one cycle that peaks at"
        dense = f" ({self.dense_learning_rate:g} in the first dense layer)"
        decay = f", with a position decay of {self.position_decay:g}"
        augmented = f" Augmentation: {self.augmentation}."
        return (
            f"{steps} steps of {self.batch_size} patches (--epochs={self.epochs:g}), Adam {rate} "
            f"{self.learning_rate:g}{dense * bool(self.dense_learning_rate and not self.network)}"
            f"{decay * bool(self.position_decay and not self.network)}."
            f"{augmented * (self.augmentation != 'none')}"
            f"{' With --half_precision.' * self.half_precision}"
        )
