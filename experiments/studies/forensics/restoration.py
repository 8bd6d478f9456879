"""A benchmark of inverse halftoning: `restore` beside a Gaussian blur and a look-up table.

Each photo is halftoned, restored, and compared with the original by PSNR and SSIM. `identified` is
`restore` as users call it, `true_method` is told the method, and `blind` is told nothing. The blur
is given its best width on these very photos: for each method, or for each picture where every one
has a method of its own. The table holds the mean gray under each 4x4 pattern of dots (Mese and
Vaidyanathan, 2001), and learns each single method from other photos.
"""

import collections
import dataclasses
import functools
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.datasets import PhotoReader
from experiments.reports import Report, Table
from experiments.runner import logs
from experiments.runner.flagfiles import FlagError
from experiments.runner.run_folder import RunFolder
from experiments.settings import flag
from experiments.studies.forensics import held_out
from experiments.studies.forensics import restoration_baselines as baselines
from experiments.studies.forensics.fidelity import FidelitySettings
from halftone_jax import images
from halftone_jax.core import storage
from halftone_jax.core.pixels import is_two_level, to_bytes
from halftone_jax.core.user_code import PerImage
from halftone_jax.data import photos as photo_files
from halftone_jax.data import varied_methods
from halftone_jax.features.quality import quality
from halftone_jax.forensics.identify.pages import identify
from halftone_jax.forensics.restore.restoration import Experts, restore, shipped
from halftone_jax.methods.catalog import METHODS, Spec
from halftone_jax.models import recipes, restorer

_TITLES = {
    "gaussian": "Gaussian blur",
    "table": "Look-up table",
    "blind": "Blind",
    "identified": "Identified",
    "true_method": "True method",
}
_WAYS = tuple(_TITLES)[1:]
_KINDS = (*varied_methods.KINDS, *held_out.KINDS)
_TABLE_PHOTOS, _LEAST_SIDE = 48, 16

Pictures = dict[str, np.ndarray]
Scores = dict[str, dict[str, dict[str, float]]]
"""By way and by picture: `psnr` and `ssim`."""


@dataclasses.dataclass(frozen=True)
class Settings(FidelitySettings):
    model: Path | None = flag(None, "A restorer run's folder; by default the shipped experts.")
    fast: bool = flag(False, "Take the smaller of the two shipped sets of experts.")
    whole: bool = flag(False, "Take each photo whole, at its own size, in place of --size.")
    ways: tuple[str, ...] = flag(_WAYS, "What to compare with the blur.", choices=_WAYS)
    kinds: tuple[str, ...] = flag(
        (),
        "Kinds of method outside the catalog, with a new one drawn for each photo.",
        choices=("all", *_KINDS),
    )
    table_photos: Path | None = flag(
        None, f"A folder, from {_TABLE_PHOTOS} of whose photos the table learns. See --photos."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.whole and not self.photos:
            raise FlagError("--whole needs --photos=DIR")


def run(settings: Settings, folder: RunFolder) -> Report:
    reader = PhotoReader(settings, min_scenes=1)
    pictures = _read(reader, settings)
    path = settings.model and storage.model_path(settings.model)
    experts = restorer.load(path) if path else shipped(settings.fast)
    others = functools.cache(functools.partial(_table_photos, settings))
    names = settings.class_names
    methods = [name for name in names if name != "threshold" or len(names) == 1]
    kinds = _KINDS if "all" in settings.kinds else settings.kinds

    by_method, by_kind, by_picture = {}, {}, {}
    for name in logs.progress(methods, "methods"):
        make = functools.partial(_by_method, settings, name)
        scores, figures = _compare(
            make, pictures, others, _as_known(name, settings), settings, experts
        )
        by_method[name], by_picture[name] = figures | _means([scores]), scores
    for kind in logs.progress(kinds, "kinds") if kinds else ():
        make = functools.partial(_by_kind, settings.seed, kind)
        scores, figures = _compare(make, pictures, others, None, settings, experts)
        by_kind[kind], by_picture[f"kind {kind}"] = figures | _means([scores]), scores

    families: dict[str, list[Scores]] = {}
    for name in methods:
        families.setdefault(settings.family_of(name), []).append(by_picture[name])
    by_family = {family: _means(members) for family, members in families.items()}
    tables = [_table("By family", by_family), _table("By method", by_method)]
    if kinds:
        tables.insert(1, _table("By kind of method outside the catalog", by_kind))
    elif len(methods) == 1:
        scores = by_picture[methods[0]]
        alone = {n: _means([{way: {n: scores[way][n]} for way in scores}]) for n in pictures}
        tables = [tables[1], _table("By picture", alone)]
    return Report(
        results={
            "by_family": by_family,
            "by_method": by_method,
            "by_kind": by_kind,
            "by_picture": by_picture,
            "photos": reader.summary(),
        },
        tables=tables,
        notes=_notes(reader, settings, kinds),
    )


def _read(reader: PhotoReader, settings: Settings) -> Pictures:
    squares = reader.read_all()
    if not settings.whole:
        return dict(zip(squares.names, squares.pixels, strict=True))
    paths = {file.name: file.path for file in reader.files}
    pictures = {name: to_bytes(images.read_gray(paths[name])) for name in squares.names}
    if small := [name for name, picture in pictures.items() if min(picture.shape) < _LEAST_SIDE]:
        raise FlagError(f"{small[0]} is smaller than {_LEAST_SIDE}x{_LEAST_SIDE}")
    return pictures


def _table_photos(settings: Settings) -> Pictures:
    files = photo_files.find_photos(settings.table_photos, limit=_TABLE_PHOTOS)
    stream = photo_files.stream_photos(files, size=settings.size, batch_size=64, on_skip=logs.info)
    if not (batches := list(stream)):
        raise FlagError(f"there is no usable photo in {settings.table_photos}")
    joined = photo_files.join_photos(batches)
    return dict(zip(joined.names, joined.pixels, strict=True))


def _by_method(settings: Settings, name: str, pictures: Pictures) -> list[np.ndarray]:
    return [settings.halftones_of(name, [n], picture[None])[0] for n, picture in pictures.items()]


def _by_kind(seed: int, kind: str, pictures: Pictures) -> list[np.ndarray]:
    draw = held_out.draw if kind in held_out.KINDS else varied_methods.draw

    def one(name: str, picture: np.ndarray) -> np.ndarray:
        own = zlib.crc32(f"{kind}/{name}".encode(errors="surrogateescape"))
        return 255 * draw(np.random.default_rng([seed, own]), kind, picture[None])[0].dots

    return [one(*pair) for pair in pictures.items()]


def _as_known(name: str, settings: Settings) -> str | Spec:
    """What `restore` can be told of a class's method. Of a function, that is nothing."""
    method = settings.class_methods[name]
    if isinstance(method, PerImage):
        return recipes.BLIND
    return name if METHODS.get(name) == method else method


def _compare(
    make: Callable[[Pictures], list[np.ndarray]],
    pictures: Pictures,
    others: Callable[[], Pictures],
    known: str | Spec | None,
    settings: Settings,
    experts: Experts,
) -> tuple[Scores, dict[str, Any]]:
    """The scores; and the blur's mean width, and the share of each family that `identify` gives.

    Without a `known` method, each picture has its own.
    """
    dots, photos = make(pictures), [*pictures.values()]
    if known is None:
        sigmas = [baselines.best_sigma([d], [p]) for d, p in zip(dots, photos, strict=True)]
    else:
        sigmas = [baselines.best_sigma(dots, photos)] * len(dots)
    results: dict[str, Iterator[Any]] = {"gaussian": map(baselines.blur, dots, sigmas, strict=True)}
    if known and "table" in settings.ways and all(map(is_two_level, dots)):
        table = baselines.fit_table(make(others()), [*others().values()])
        results["table"] = map(functools.partial(baselines.look_up, table=table), dots)
    told = {"blind": recipes.BLIND, "identified": None} | ({"true_method": known} if known else {})
    for way in filter(settings.ways.__contains__, told):
        results[way] = map(functools.partial(restore, method=told[way], experts=experts), dots)
    with warnings.catch_warnings(action="ignore"):  # What is left alone counts with its dots.
        scores = {
            way: dict(zip(pictures, map(_score, restored, photos, strict=True), strict=True))
            for way, restored in results.items()
        }
    figures: dict[str, Any] = {"sigma": round(float(np.mean(sigmas)), 2)}
    if "identified" in settings.ways:
        found = collections.Counter(identify(page).family or "none" for page in dots)
        figures["families"] = {family: n / len(dots) for family, n in found.most_common()}
    return scores, figures


def _score(image: np.ndarray, photo: np.ndarray) -> dict[str, float]:
    ssim = quality(np.asarray(image, np.float32) / 255, photo / np.float32(255)).ssim
    return {"psnr": round(baselines.psnr(image, photo), 3), "ssim": round(float(ssim), 4)}


def _means(members: Sequence[Scores]) -> dict[str, float]:
    """Each way's PSNR under its name, its SSIM, and the least gain of `identified` on a picture."""
    ways = [way for way in _TITLES if all(way in scores for scores in members)]

    def column(way: str, figure: str) -> np.ndarray:
        return np.array([one[figure] for scores in members for one in scores[way].values()])

    means = {way: float(column(way, "psnr").mean()) for way in ways}
    means |= {f"{way}_ssim": float(column(way, "ssim").mean()) for way in ways}
    if "identified" in ways:
        gains = column("identified", "psnr") - column("gaussian", "psnr")
        means["least_gain"] = float(gains.min())
    return means


def _table(title: str, figures: dict[str, dict[str, Any]]) -> Table:
    ways = [way for way in _TITLES if any(way in row for row in figures.values())]

    def cell(row: dict[str, float], way: str) -> str:
        if way not in row:
            return ""
        gain = f" ({row[way] - row['gaussian']:+.2f})" * (way != "gaussian")
        return f"{row[way]:.2f}{gain} / {row[f'{way}_ssim']:.3f}"

    columns: dict[str, Callable[[Any], str]] = {
        _TITLES[way]: functools.partial(cell, way=way) for way in ways
    }
    if "identified" in ways:
        columns["Least gain"] = lambda row: f"{row['least_gain']:+.2f}"
    if any("families" in row for row in figures.values()):
        columns["Commonest family"] = lambda row: _first_share(row["families"])
    rows = [(name, *(show(row) for show in columns.values())) for name, row in figures.items()]
    return Table(title, ["", *columns], rows)


def _first_share(shares: dict[str, float]) -> str:
    name, share = next(iter(shares.items()))
    return f"{name} {share:.0%}"


def _notes(reader: PhotoReader, settings: Settings, kinds: Sequence[str]) -> list[str]:
    notes = [f"{len(reader.scene_of)} whole photos."] if settings.whole else reader.notes()
    notes.append(
        "Each cell holds the mean PSNR in dB, the gain over the blur, and the mean SSIM. The least "
        "gain is that of Identified on its worst picture. results.json has every picture's figures."
    )
    if unseen := [kind for kind in kinds if kind in held_out.KINDS]:
        notes.append(f"No shipped network was trained or tuned on these: {', '.join(unseen)}.")
    if "table" in settings.ways and settings.table_photos == settings.photos:
        notes.append("The table may have learnt from the photos under test. Pass --table_photos.")
    return notes
