"""The eight ways in which a file can hold an upright picture."""

from typing import Any

# Whether the axes are swapped, and then the step along rows and along columns.
_MOVES = {
    "upright": (False, 1, 1),
    "rotate_90": (True, -1, 1),  # Counter-clockwise, like np.rot90 and Pillow.
    "rotate_180": (False, -1, -1),
    "rotate_270": (True, 1, -1),
    "flip_left_right": (False, 1, -1),
    "flip_top_bottom": (False, -1, 1),
    "transpose": (True, 1, 1),
    "transverse": (True, -1, -1),
}
ORIENTATIONS = tuple(_MOVES)


def orient(image: Any, orientation: str) -> Any:
    """Turns or flips an upright NumPy or JAX array [..., height, width]."""
    swap, down, across = _MOVES[orientation]
    return (image.swapaxes(-1, -2) if swap else image)[..., ::down, ::across]


def to_upright(image: Any, orientation: str) -> Any:
    """Undoes `orient`."""
    swap, down, across = _MOVES[orientation]
    image = image[..., ::down, ::across]
    return image.swapaxes(-1, -2) if swap else image
