"""Trains variants of Guo and Sankarasrinivasan's CNN, all on one schedule and the same photos."""

import dataclasses
import shutil
from typing import Any

import jax
from flax import nnx

from experiments import hosts, repeats
from experiments.datasets import PhotoReader
from experiments.repeats import Runs
from experiments.reports import PREDICTIONS_FILE, Report, Table
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.guo import cnn_training, patch_sets
from experiments.studies.guo.cnn_flags import AUGMENTATIONS, CnnSettings
from halftone_jax import plots
from halftone_jax.core import files, storage
from halftone_jax.features.patches import RULES

TABLE_II: dict[int, tuple[dict[str, Any], float]] = {
    1: ({"widths": (32, 64), "kernel_size": 3, "pooling": False}, 83),
    2: ({"widths": (32, 64), "kernel_size": 5, "pooling": False}, 85.4),
    3: ({"widths": (32, 32, 64), "kernel_size": 3, "pooling": True}, 74),
    4: ({"widths": (32, 32, 64), "kernel_size": 3, "pooling": False}, 99.8),
    5: ({"widths": (32, 32, 64), "kernel_size": 5, "pooling": False}, 100),
}
"""Each model's shape, and the paper's rate for it "during training", in percent."""

_TITLES = {
    "models": ("Table II: the paper's models", "Model"),
    "layer_counts": ("Depth", "Layers"),
    "patch_rules": ("Patch rules", "Rule"),
    "augmentations": ("Augmentation", "Augmentation"),
}
_KIND, _VERSION = "ablation_cell", 1


@dataclasses.dataclass(frozen=True)
class Settings(CnnSettings):
    models: tuple[int, ...] = flag(
        (), "Which of Table II to train; empty for none.", minimum=1, maximum=5, may_change=True
    )
    layer_counts: tuple[int, ...] = flag(
        (), "Trains a network of each depth; see --layers.", minimum=1, may_change=True
    )
    patch_rules: tuple[str, ...] = flag(
        (), "Trains a network under each; empty for none.", choices=RULES, may_change=True
    )
    augmentations: tuple[str, ...] = flag(
        (), "Likewise; see --augmentation.", choices=tuple(AUGMENTATIONS), may_change=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.groups():
            raise FlagError(f"give at least one of --{', --'.join(_TITLES)}")

    def groups(self) -> dict[str, dict[Any, CnnSettings]]:
        """The cells of each table. Equal cells are trained once."""
        groups: dict[str, dict[Any, CnnSettings]] = {
            "models": {n: self.cell(layers=0, **TABLE_II[n][0]) for n in self.models},
            "layer_counts": {n: self.cell(layers=n) for n in self.layer_counts},
            "patch_rules": {rule: self.cell(patch_rule=rule) for rule in self.patch_rules},
            "augmentations": {name: self.cell(augmentation=name) for name in self.augmentations},
        }
        return {name: cells for name, cells in groups.items() if cells}

    def cell(self, **changes: Any) -> CnnSettings:
        """The flags of one training run."""
        shared = {f.name: getattr(self, f.name) for f in dataclasses.fields(CnnSettings)}
        cell = CnnSettings(**shared | changes)
        return dataclasses.replace(cell, widths=cell.layer_widths, layers=0)


def run(settings: Settings, folder: RunFolder) -> Report:
    cnn_training.check_devices(settings)
    groups, reader = settings.groups(), PhotoReader(settings)
    cells = {_name(cell): cell for group in groups.values() for cell in group.values()}
    paths = {name: folder.checkpoints / f"{name}.npz" for name in cells}
    done = {
        name: storage.load(path, kind=_KIND, version=_VERSION).metadata
        for name, path in paths.items()
        if path.exists()
    }

    if pending := {name: cell for name, cell in cells.items() if name not in done}:
        rules = list(dict.fromkeys(cell.patch_rule for cell in pending.values()))
        by_rule, _ = patch_sets.cut(reader, settings, rules)
        for name, cell in pending.items():
            done[name] = _train(cell, by_rule[cell.patch_rule], reader, folder)
            if hosts.is_first():
                storage.save(
                    paths[name], kind=_KIND, version=_VERSION, metadata=done[name], arrays={}
                )
                shutil.rmtree(folder.checkpoints / name)
    else:
        reader.usable_files()  # The report counts them.

    outcomes = {
        group: {key: done[_name(cell)] for key, cell in members.items()}
        for group, members in groups.items()
    }
    base_name = _name(settings.cell()) if _name(settings.cell()) in cells else next(iter(cells))
    base, answers = done[base_name], folder.path / "cells" / base_name / PREDICTIONS_FILE
    if hosts.is_first() and answers.exists():  # The first release kept none.
        files.write_bytes(folder.path / PREDICTIONS_FILE, answers.read_bytes())
    return Report(
        results={
            "accuracy": base["by_vote"]["value"],
            **outcomes,
            "curves": base["curves"],
            "classes": settings.class_names,
            "photos": reader.summary(),
        },
        notes=[
            *reader.notes(),
            f"Each cell: {settings.describe_schedule(base['steps'])}",
            settings.describe_patches(),
        ],
        figures={
            "learning_curves": plots.overlaid_curves({n: [done[n]["curves"]] for n in cells}),
            "depth_and_size": plots.accuracy_by_depth_and_size(
                {
                    name: (len(cell.widths), done[name]["weights"], *done[name]["by_vote"].values())
                    for name, cell in cells.items()
                }
            ),
        },
    )


def tables(settings: Settings, runs: Runs) -> list[Table]:
    return [_table(settings, group, runs[group]) for group in settings.groups()]


def _train(
    cell: CnnSettings, sets: patch_sets.PatchSets, reader: PhotoReader, folder: RunFolder
) -> dict[str, Any]:
    """Trains a cell, and keeps its model and predictions in a folder of its own."""
    name = _name(cell)
    model, curves = cnn_training.fit(
        cell, sets, folder.checkpoints / name, folder.tensorboard / name
    )
    votes, by_patch, by_first = cnn_training.score(model, sets.test, cell.class_names)
    cnn_training.save(folder.path / "cells" / name / storage.MODEL_FILE, model, cell, reader)
    if hosts.is_first():
        files.write_text(folder.path / "cells" / name / PREDICTIONS_FILE, votes.to_csv())
    return {
        "by_vote": dataclasses.asdict(votes.accuracy()),
        "by_patch": dataclasses.asdict(by_patch),
        **{
            f"by_best_{size}": dataclasses.asdict(rate)
            for size, rate in by_first.items()
            if size <= cell.patch_floor
        },
        "votes_per_image": len(sets.test.pixels) / len(sets.test.labels),
        "weights": sum(weight.size for weight in jax.tree.leaves(nnx.state(model, nnx.Param))),
        "steps": curves[-1]["step"],
        "curves": curves,
    }


def _name(cell: CnnSettings) -> str:
    widths = "-".join(map(str, cell.widths))
    kernel = f"{cell.kernel_size}x{cell.kernel_size}"
    augmented = f"_{cell.augmentation}" * (cell.augmentation != "none")
    return f"{widths}_{kernel}{'_pooled' * cell.pooling}_{cell.patch_rule}{augmented}"


def _table(settings: Settings, group: str, runs: Runs) -> Table:
    """Of the results of one seed, with intervals; or of several, with spreads and tests."""
    (title, first), cells = _TITLES[group], settings.groups()[group]
    outcomes = {key: runs[str(key)] for key in cells}
    reference = next((key for key in cells if cells[key] == settings.cell()), next(iter(cells)))
    rates = {"By patch": "by_patch"}
    if group == "patch_rules":
        rates |= {f"Vote of {size}": f"by_best_{size}" for size in cnn_training.VOTE_SIZES}
    rates["Vote of all"] = "by_vote"

    def shown(key: Any, rate: str) -> str:
        if not all(rate in run for run in (*outcomes[key].each, *outcomes[reference].each)):
            return "-"
        own = outcomes[key][rate]
        if key == reference or not runs.repeated:
            return own.accuracy
        return f"{own.accuracy}; {repeats.difference(own.rates, outcomes[reference][rate].rates)}"

    def in_training(key: Any) -> str:
        """Since the last report but one. This is what the paper's Table II gives."""
        return repeats.percent(outcomes[key]["curves"][-1]["accuracy"].each)

    rows = [
        [
            key,
            f"{'/'.join(map(str, cell.widths))}, {cell.kernel_size}x{cell.kernel_size}"
            + ", pooled" * cell.pooling,
            f"{outcomes[key]['weights'].first:,}",
            f"{outcomes[key]['votes_per_image'].mean():.1f}",
            *(shown(key, rate) for rate in rates.values()),
            *([in_training(key), f"{TABLE_II[key][1]:g}"] if group == "models" else []),
        ]
        for key, cell in cells.items()
    ]
    header = [first, "Network", "Weights", "Votes an image", *rates]
    beside_paper = ["In training", "Paper, in training"] * (group == "models")
    legend = f"gain over row {reference}" if runs.repeated else "one seed, so ranks need --seeds"
    return Table(f"{title}, {runs.legend}; {legend}", header + beside_paper, rows)
