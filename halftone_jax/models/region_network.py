"""A small U-Net that marks the halftones on a page. See `frozen` for how it runs without JAX.

Filters measure the texture of each 8x8 block of the page, and of the page at a half and a quarter
of its size, so that dots of any pitch up to 24 pixels show in one of the three. Everything after
that works on cells of 16 pixels or more, which is why a whole page is cheap.
"""

from typing import Any, NamedTuple

import numpy as np

from halftone_jax.core import files
from halftone_jax.core.strips import in_strips
from halftone_jax.models import frozen

KIND, _VERSION = "region_network", 2
_GROWS = "marks_dotless_prints"
BLOCK = 8
CELL = 2 * BLOCK
"""The side, in pixels, of the cells that the network answers for."""
FINE = 4
"""The side of the squares for which it says whether they are halftone."""
MULTIPLE = 4 * CELL
"""Of a page's height and width."""
_STRIP_PIXELS, _STRIP_CELLS = 1 << 19, 1 << 10  # As many as stay in the cache.
MEDIA = ("digital", "resampled", "print")


class Marks(NamedTuple):
    """Logits.

    Attributes:
        halftone: [n, height / 4, width / 4]: that a square belongs to a halftoned picture or tint.
            On a 1-bit scan, that it has kept its dots.
        other: [n, height / 16, width / 16]: that a cell holds type, line art or a photo.
        medium: [n, height / 16, width / 16, 3]: that a cell belongs to a picture in each of
            `MEDIA`, and not to none. Any photo on a 1-bit page counts as a print.
    """

    halftone: Any
    other: Any
    medium: Any


def apply(network: Any, gray: Any) -> Marks:
    """Marks uint8 pages [n, height, width]."""
    return marks(network, *textures(network, gray))


def mark_page(network: frozen.Frozen, gray: np.ndarray) -> Marks:
    """`apply` for one page of any size, which is mirrored to fill whole multiples."""
    rows = np.pad(np.arange(len(gray)), (0, -len(gray) % MULTIPLE), "symmetric")[None]
    padding = (0, 0), (0, 0), (0, -gray.shape[1] % MULTIPLE)

    def of_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return textures(network, np.pad(gray[rows], padding, "symmetric"))

    height = MULTIPLE * max(_STRIP_PIXELS // (MULTIPLE * gray.shape[1]), 1)
    return marks(network, *in_strips(of_rows, [rows], height))


def textures(network: Any, gray: Any) -> tuple[Any, Any]:
    """Features for each cell, and for each 2x2 cells. None looks beyond its own pixels."""
    xp, half = gray.__array_namespace__(), _summed(gray)
    count = network.merge.kernel.shape[0] // network.textures[0].mix.kernel.shape[1] - 1
    # Two blocks on a cell's diagonal still see each of its rows and columns.
    places = [(0, 0), (0, 1), (1, 0), (1, 1)][:: 3 if count == 2 else 1]
    blocks = _blocks(gray)
    fine = [_texture(network.textures[0], blocks[:, row::2, col::2], 1) for row, col in places]
    cells = xp.concat([*fine, _texture(network.textures[1], _blocks(half), 4)], axis=-1)
    return _relu(network.merge(cells)), _texture(network.textures[2], _blocks(_summed(half)), 16)


def marks(network: Any, cells: Any, coarse: Any) -> Marks:
    """The rest of `apply`."""
    xp = cells.__array_namespace__()

    def downward(cells: Any, coarse: Any) -> tuple[Any, ...]:
        near = _convolve(network.near, cells)
        return near, _relu(network.to_middle(xp.concat([_grouped(near, 2), coarse], axis=-1)))

    def upward(cells: Any, near: Any, middle: Any) -> tuple[Any, ...]:
        near = _convolve(network.near_again, near + _spread(network.from_middle(middle), 2))
        logits = network.head(_relu(network.hidden(xp.concat([near, cells], axis=-1))))
        squares = (CELL // FINE) ** 2
        halftone = _spread(logits[..., :squares], CELL // FINE)[..., 0]
        return halftone, logits[..., squares], logits[..., squares + 1 :]

    height = max(_STRIP_CELLS // coarse.shape[2], 12)
    near, middle = in_strips(downward, [cells, coarse], height, reach=1)
    middle = _convolve(network.middle, middle)
    far = _convolve(network.far, _relu(network.to_far(_grouped(middle, 2))))
    middle = _convolve(network.middle_again, middle + _spread(network.from_far(far), 2))
    return Marks(*in_strips(upward, [cells, near, middle], height, reach=1))


def save(path: files.PathLike, network: frozen.Frozen) -> None:
    frozen.save(path, {"network": network}, kind=KIND, version=_VERSION, metadata={_GROWS: True})


def load(path: files.PathLike) -> frozen.Frozen:
    """Reads what `save` wrote, such as the model.npz of a region_network run."""

    def build(networks: dict[str, frozen.Frozen], metadata: Any, _: object) -> frozen.Frozen:
        arrays = dict(networks["network"].arrays)
        if _GROWS not in metadata:  # In version 1, only the order of the media meant anything.
            arrays["head.bias"] = arrays["head.bias"].copy()
            arrays["head.bias"][-len(MEDIA) :] -= 100
        apply(network := frozen.Frozen(arrays), np.zeros((1, MULTIPLE, MULTIPLE), np.uint8))
        return network

    return frozen.load(path, build, kind=KIND, version=_VERSION)


def _texture(layers: Any, blocks: Any, pixels: int) -> Any:
    """Of blocks [n, rows, columns, 8, 8], whose values each add up this many pixels.

    The root of each filter's response makes faint dots count nearly as much as bold ones.
    """
    xp, filters = blocks.__array_namespace__(), layers.filters[...]
    filters = (filters - filters.mean(0, keepdims=True)) / 64
    mean = xp.full((BLOCK**2, 1), 1 / (255 * BLOCK**2), dtype=filters.dtype)
    values = _rows_of(blocks).astype(filters.dtype)
    responses = values @ (xp.concat([filters, mean], axis=1) / pixels)
    features = _relu(layers.mix(xp.sqrt(abs(responses) + 0.01)))
    return features.reshape(*blocks.shape[:3], -1)


def _convolve(layers: Any, maps: Any) -> Any:
    """Residual 3x3 filters, each as one down and one across. Borders are repeated."""
    xp = maps.__array_namespace__()
    for layer in layers:
        rows = xp.concat([maps[:, :1], maps, maps[:, -1:]], axis=1)
        down = _relu(layer.down(xp.concat([rows[:, :-2], maps, rows[:, 2:]], axis=-1)))
        cols = xp.concat([down[:, :, :1], down, down[:, :, -1:]], axis=2)
        maps = maps + layer.across(xp.concat([cols[:, :, :-2], down, cols[:, :, 2:]], axis=-1))
    return maps


def _summed(gray: Any) -> Any:
    """Adds each 2x2 pixels, as uint16. NumPy is faster on pairs as one word than in strides."""
    pairs = (gray[:, 0::2].astype("uint16") + gray[:, 1::2]).view("uint32")
    return (pairs + (pairs >> 16)).astype("uint16")


def _blocks(gray: Any) -> Any:
    return gray.reshape(len(gray), -1, BLOCK, gray.shape[2] // BLOCK, BLOCK).swapaxes(2, 3)


def _rows_of(blocks: Any) -> Any:
    """A row for each block. NumPy moves a block's row as one item three times as fast."""
    if isinstance(blocks, np.ndarray):
        blocks = blocks.view(f"V{BLOCK * blocks.itemsize}").copy().view(blocks.dtype)
    return blocks.reshape(-1, BLOCK**2)


def _grouped(maps: Any, side: int) -> Any:
    """Moves each square of this side into the channels."""
    count, height, width, _ = maps.shape
    squares = maps.reshape(count, height // side, side, width // side, -1).swapaxes(2, 3)
    return squares.reshape(count, height // side, width // side, -1)


def _spread(maps: Any, side: int) -> Any:
    """Undoes `_grouped`."""
    count, height, width, _ = maps.shape
    squares = maps.reshape(count, height, width, side, -1).swapaxes(2, 3)
    return squares.reshape(count, height * side, width * side, -1)


def _relu(values: Any) -> Any:
    return values.__array_namespace__().maximum(values, 0)
