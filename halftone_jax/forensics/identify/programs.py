"""What well-known programs do to the dots, so that their habits are not read as edits."""

from collections.abc import Iterable

_TURNED_SCREENS = {
    ("bayer_8", "transpose"): "ImageMagick",
    ("bayer_16", "transpose"): "Ghostscript",
    ("bayer_4", "rotate_270"): "ffmpeg",
    ("bayer_8", "rotate_270"): "ffmpeg",
    # Adding the matrix to the picture, in place of comparing the two, turns it upside down.
    **{(f"bayer_{side}", "flip_top_bottom"): "the dithering package" for side in (4, 8, 16)},
}

IN_LINEAR_LIGHT = frozenset(
    {
        *("floyd_steinberg_serpentine", "atkinson_serpentine", "netpbm_dither8"),
        *("clustered_diagonal_6", "classical_4", "clustered_diagonal_16"),
    }
)
"""The methods of netpbm's `pamditherbw`, which mixes dots in linear light."""


def program_that_lays(method: str | None, orientations: Iterable[str]) -> str | None:
    """A program whose untouched files hold a screen in one of these orientations, none upright."""
    programs = {view: _TURNED_SCREENS.get((method or "", view)) for view in orientations}
    return None if "upright" in programs else next(filter(None, programs.values()), None)
