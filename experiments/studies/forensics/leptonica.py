"""Leptonica's halftone mask, the peer of `identify`'s regions, if its library is installed."""

import ctypes
import ctypes.util
import functools

import numpy as np


@functools.cache
def library() -> ctypes.CDLL | None:
    if not (name := ctypes.util.find_library("lept") or ctypes.util.find_library("leptonica")):
        return None
    loaded = ctypes.CDLL(name)
    for function in "pixCreate", "pixReduceRankBinary2", "pixGenerateHalftoneMask", "pixGetData":
        getattr(loaded, function).restype = ctypes.c_void_p
    return loaded


def halftone_mask(is_ink: np.ndarray) -> np.ndarray:
    """Of a 1-bit page of about 300 dpi, which Leptonica wants at half its size."""
    lept = library()
    assert lept
    page = ctypes.c_void_p(lept.pixCreate(*is_ink.shape[::-1], 1))
    packed = np.packbits(np.pad(is_ink, ((0, 0), (0, -is_ink.shape[1] % 32))), 1)
    _words(page)[:] = packed.view(">u4")
    half = ctypes.c_void_p(lept.pixReduceRankBinary2(page, 1, None))
    found = ctypes.c_void_p(lept.pixGenerateHalftoneMask(half, None, None, None))
    bits = np.unpackbits(_words(found).astype(">u4").view(np.uint8), 1).view(bool)
    for picture in page, half, found:
        lept.pixDestroy(ctypes.byref(picture))
    doubled = np.pad(bits, (0, 8)).repeat(2, 0).repeat(2, 1)
    return doubled[: len(is_ink), : is_ink.shape[1]]


def _words(picture: ctypes.c_void_p) -> np.ndarray:
    lept = library()
    assert lept
    start = ctypes.cast(lept.pixGetData(picture), ctypes.POINTER(ctypes.c_uint32))
    return np.ctypeslib.as_array(start, (lept.pixGetHeight(picture), lept.pixGetWpl(picture)))
