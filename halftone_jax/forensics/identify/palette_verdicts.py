"""`identify_palette`: whether a picture in few colours was dithered, and by which method."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import UInt8

from halftone_jax.core import files, storage
from halftone_jax.features import palette_patterns
from halftone_jax.features.busy_tiles import Tiles
from halftone_jax.features.orientations import ORIENTATIONS
from halftone_jax.forensics.identify import identifier
from halftone_jax.forensics.identify.answers import Candidate, Identification
from halftone_jax.forensics.identify.grays import MOST_GRAYS
from halftone_jax.forensics.identify.grid import MIN_SIDE
from halftone_jax.forensics.weights import path_of
from halftone_jax.models import frozen, pattern_network
from halftone_jax.models.frozen import Frozen

KIND, _VERSION = "palette_identifier", 1
_UPRIGHT_ODDS = 10.0  # Over each other orientation.
_LEAST_CONFIDENCE = 0.5
# Thin lines flicker too. So where this share of neighbours is equal, a dither must be this sure.
_MOSTLY_FLAT, _ARTWORK_ODDS = 0.7, 4.0
_LEAST_FLICKER = 0.03  # In the best tile. Ramps and flat artwork have less, and every dither more.
# What finding a known screen, or finding none, does to the odds that a screen was used.
_MATCH_ODDS, _NO_MATCH_ODDS = 5.0, 0.2


class PaletteIdentifier(NamedTuple):
    """A `networks.PatternNetwork`, and the family of each of its classes.

    The first class is the undithered pictures. Those that `names` lacks stand for a whole family.
    """

    network: Frozen
    families: dict[str, str]
    names: tuple[str, ...]


def identify_palette(
    rgb: UInt8[np.ndarray, "3 h w"], model: PaletteIdentifier | None = None
) -> Identification | None:
    """The answer for a picture of 3 to 256 colours, or of 17 to 128 grays; None for any other."""
    colours = palette_patterns.colours_of(rgb)
    if colours is None or not _is_palette(colours):
        return None
    if min(rgb.shape[1:]) < MIN_SIDE:
        return Identification("undecided")
    tiles = palette_patterns.flickering_tiles(rgb)
    if not len(tiles.pixels) or palette_patterns.flicker(tiles.pixels[:1]) < _LEAST_FLICKER:
        return Identification("not_halftone", 1.0)
    model = model or shipped()
    features = palette_patterns.palette_features(tiles, colours)
    logits = pattern_network.logits(model.network, features[None])[0].astype(float)
    joint = np.exp(logits - logits.max())
    joint[0] *= _UPRIGHT_ODDS
    if (tiles.pixels[..., 1:] == tiles.pixels[..., :-1]).all(1).mean() > _MOSTLY_FLAT:
        joint[:, 0] *= _ARTWORK_ODDS
    return _weigh(joint, tiles, model)


def save(path: files.PathLike, model: PaletteIdentifier) -> None:
    metadata = {"families": model.families, "names": model.names}
    frozen.save(path, {"network": model.network}, kind=KIND, version=_VERSION, metadata=metadata)


def load(path: files.PathLike) -> PaletteIdentifier:
    """Reads what `save` wrote, such as the model.npz of a `palette_identifier` run."""
    return frozen.load(path, _build, kind=KIND, version=_VERSION)


@functools.cache
def shipped() -> PaletteIdentifier:
    """The model that comes with the package."""
    return load(path_of(KIND))


def _build(networks: dict[str, Frozen], metadata: dict[str, Any], _: object) -> PaletteIdentifier:
    model = PaletteIdentifier(networks["network"], metadata["families"], tuple(metadata["names"]))
    storage.check_types([*model.families.values(), *model.names], str)
    features = np.zeros((1, palette_patterns.PALETTE_FEATURE_COUNT), np.float32)
    logits = pattern_network.logits(model.network, features)
    storage.check_shapes({"network": logits[0, 0]}, {"network": (len(model.families),)})
    return model


def _is_palette(colours: np.ndarray) -> bool:
    """Few grays or two colours are an ordinary halftone, and grays side by side a photo."""
    if (colours != colours[:, :1]).any():
        return len(colours) > 2
    return MOST_GRAYS < len(colours) <= 128 and np.median(np.diff(colours[:, 0])) > 1


def _weigh(joint: np.ndarray, tiles: Tiles, model: PaletteIdentifier) -> Identification:
    """From the odds [orientation, class]: whether it is dithered, the family, and the name."""
    families, matches = np.array([*model.families.values()]), []
    if joint[:, families == "ordered"].sum() * _MATCH_ODDS > 0.2 * joint.sum():
        matches = identifier.shipped().screens.match(palette_patterns.lightness_details(tiles))
        joint = joint * np.where(
            families == "ordered", _MATCH_ODDS if matches else _NO_MATCH_ODDS, 1
        )
    chances = joint.sum(0) / joint.sum()
    if chances[0] >= 0.5:
        return Identification("not_halftone", float(chances[0]))
    family = max(families[1:].tolist(), key=lambda family: chances[families == family].sum())
    confidence = float(chances[families == family].sum())
    if family == "ordered":
        named = [Candidate(match.name, confidence * match.probability) for match in matches]
        orientations = matches[0].orientations if matches else ()
    else:
        own = zip(model.families, (chances * (families == family)).tolist(), strict=True)
        named = [Candidate(name, chance) for name, chance in own if chance and name in model.names]
        by_view = joint[:, 1 + chances[1:].argmax()]
        views = [view for view in np.argsort(-by_view) if by_view[view] > by_view.max() / 20]
        orientations = tuple(ORIENTATIONS[view] for view in views)
    answer = Identification("unknown", confidence, family=family, orientations=orientations)
    return _with_name(answer, sorted(named, key=lambda candidate: -candidate.confidence))


def _with_name(answer: Identification, candidates: list[Candidate]) -> Identification:
    """Makes it `known`, if the likeliest candidate is likely enough."""
    if not candidates or candidates[0].confidence < _LEAST_CONFIDENCE:
        return dataclasses.replace(answer, alternatives=tuple(candidates[:3]))
    (method, confidence), others = candidates[0], tuple(candidates[1:4])
    return dataclasses.replace(
        answer, verdict="known", method=method, confidence=confidence, alternatives=others
    )
