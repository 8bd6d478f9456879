"""The SRKDA experiment without JAX: Pillow, Numba, NumPy and scikit-learn's `KernelRidge`.

Run as python -m benchmarks.peer_experiment FOLDER, on 256x256 photos. It takes the same features
and the same share of training photos as ours, uses every core, and fits once, with no tuning.
It imports halftone_jax only for the kernels and the list of files.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import StandardScaler

from benchmarks.numba_diffusion import loop_for
from benchmarks.suites.pixel_pairs import numpy_pairs
from halftone_jax import ZENG_CLASSES, images

SIZE, RADIUS, BATCH = 256, 5, 16
LOOPS = [loop_for(name) for name in ZENG_CLASSES[1:]]  # Pillow does Floyd-Steinberg.


def features(paths: list[Path]) -> np.ndarray:
    """The log spectra of M10, as [photo, class, feature]."""
    dots = []
    for path in paths:
        photo = ImageOps.fit(Image.open(path).convert("L"), (SIZE, SIZE))
        dots += [np.asarray(photo.convert("1")) > 0, *(f(np.asarray(photo)) > 0 for f in LOOPS)]
    offsets = abs(np.arange(-RADIUS, RADIUS + 1))
    rates = numpy_pairs(np.stack(dots), RADIUS)[1] / np.outer(SIZE - offsets, SIZE - offsets)
    level = rates.sum((1, 2), keepdims=True) / (rates[0].size - 1)
    window = np.outer(*[1 - offsets / (RADIUS + 1)] * 2)
    correlation = np.fft.ifftshift((1 - rates / np.maximum(level, 1e-12)) * window, (1, 2))
    return np.arcsinh(np.fft.rfft2(correlation).real / 0.2).reshape(
        len(paths), len(ZENG_CLASSES), -1
    )


def main(folder: str) -> None:
    paths = images.find_images(folder)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        batches = (paths[start : start + BATCH] for start in range(0, len(paths), BATCH))
        vectors = np.concatenate(list(pool.map(features, batches)))
    np.random.default_rng(0).shuffle(vectors)
    photos, classes, width = vectors.shape
    train = vectors[: photos * 3 // 5].reshape(-1, width)
    test = vectors[photos * 4 // 5 :].reshape(-1, width)
    scaler = StandardScaler().fit(train)
    model = KernelRidge(1e-3, kernel="rbf", gamma=0.1 / width)
    model.fit(scaler.transform(train), np.eye(classes)[np.arange(len(train)) % classes])
    predictions = model.predict(scaler.transform(test)).argmax(1)
    print(np.mean(predictions == np.arange(len(test)) % classes))


if __name__ == "__main__":
    main(sys.argv[1])
