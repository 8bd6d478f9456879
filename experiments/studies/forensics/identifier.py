"""Trains the model behind `identify`, on photos and drawn pictures, and saves it."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from flax import nnx

import halftone_jax as hj
from experiments import hosts
from experiments.datasets import PhotoReader, SplitSettings
from experiments.reports import Report, Table
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics import identifier_examples, screen_names, trials
from experiments.studies.forensics.pattern_fitting import fit_patterns
from halftone_jax.features.busy_tiles import busy_tiles
from halftone_jax.forensics.identify import class_signatures, identifier
from halftone_jax.methods import catalog
from halftone_jax.models import networks


@dataclasses.dataclass(frozen=True)
class Settings(SplitSettings):
    pages: int = flag(8000, "Training halftones; each gives up to nine examples.", minimum=32)
    width: int = flag(128, "Units in the first layer, for each orientation.", minimum=1)
    steps: int = flag(600, "Updates in all.", minimum=1)
    batch_size: int = flag(512, "Examples in an update.", minimum=1)
    learning_rate: float = flag(2e-3, "AdamW's peak rate, which then falls to 0.", minimum=0)
    weight_decay: float = flag(0.1, "AdamW's.", minimum=0)
    program_screens: bool = flag(True, "Also name the screens of other programs.")
    other_searches: bool = flag(True, "Learn to tell DBS from other searches.", formerly=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.distortion or self.size < 64:
            raise FlagError("this study takes no --distortion, and a --size of 64 or more")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings)
    photos = reader.read_all()
    train, validation, test = (photos.pixels[rows] for rows in settings.split_scenes(photos.scenes))
    names = [*settings.class_names, *(catalog.PROGRAM_SCREENS if settings.program_screens else ())]
    known = screen_names.screen_set(names)
    families = {name: catalog.lookup(name).family for name in names}
    methods = {
        n: family for n, family in families.items() if family not in ("ordered", "multitone")
    }
    if settings.other_searches and "iterative" in methods.values():
        methods[identifier.OTHER_SEARCH] = "iterative"
    sources, held_out_sources = (
        identifier_examples.training_sources(part, list(methods), list(known.tiles.values()))
        for part in (train, validation)
    )
    random, rngs = np.random.default_rng(settings.seed), nnx.Rngs(settings.seed)
    classes = len(methods) + len(identifier.OTHER_CLASSES)
    network = networks.PatternNetwork(classes, width=settings.width, rngs=rngs)
    calls = math.ceil(settings.pages / identifier_examples.PAGES_AT_ONCE)
    curve = fit_patterns(network, sources, held_out_sources, calls, settings, folder)
    signatures = _signatures(methods, identifier_examples.pictures(random, train, 128))
    model = identifier.Identifier(methods, networks.freeze(network), known, signatures)
    if hosts.is_first():
        identifier.save(folder.model, model)

    cases = trials.catalog_cases(random, test[:64], settings.class_names)
    [outcome] = trials.judge(cases, [model])
    accuracy = outcome.accuracy()
    return Report(
        results={"accuracy": accuracy.value, "curve": curve, "photos": reader.summary()},
        tables=[Table("Test photos", ["Trial", "% (95% interval)"], [("named right", accuracy)])],
        notes=reader.notes(),
    )


def _signatures(methods: Iterable[str], gray: np.ndarray) -> dict[str, np.ndarray]:
    """Of each dot diffusion among the methods."""
    return {
        name: class_signatures.learn_signature(
            map(busy_tiles, np.asarray(hj.halftone(gray, spec))),
            period=math.lcm(*np.shape(spec.classes)),
        )
        for name in methods
        if isinstance(spec := hj.METHODS.get(name), hj.DotDiffusion)
    }
