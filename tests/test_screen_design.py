import jax
import numpy as np
import pytest
from scipy import ndimage

import halftone_jax as hj
from halftone_jax.methods.screen_design import dbs_screen, green_noise, void_and_cluster

KEY = jax.random.key(0)
DESIGNS = [void_and_cluster, dbs_screen, green_noise]


def blurred(pattern, sigma):
    return ndimage.gaussian_filter(pattern.astype(float), sigma, mode="wrap", truncate=8)


def radial_power(pattern):
    """Mean power by frequency, in steps of 1/64 cycle per pixel; white noise has 1."""
    power = np.abs(np.fft.fft2(pattern - pattern.mean())) ** 2 / pattern.size / pattern.var()
    rings = np.round(64 * np.hypot(*np.meshgrid(*[np.fft.fftfreq(64)] * 2))).astype(int)
    return ndimage.mean(power, rings, np.arange(33))


@pytest.mark.parametrize("design", [dbs_screen, green_noise])
def test_the_catalog_holds_what_the_generator_makes(design):
    np.testing.assert_array_equal(design(KEY, (64, 64)), hj.METHODS[design.__name__].ranks)


@pytest.mark.parametrize("shape", [(1, 1), (19, 40)])
@pytest.mark.parametrize("design", DESIGNS)
def test_any_size_uses_its_ranks_evenly(design, shape):
    ranks = np.asarray(design(KEY, shape))
    uses = np.bincount(ranks.ravel())
    assert ranks.shape == shape
    assert len(uses) == (min(256, ranks.size) if design is dbs_screen else ranks.size)
    assert uses.min() >= max(1, uses.max() - 1)


@pytest.mark.parametrize("design", DESIGNS)
def test_the_key_matters(design):
    assert np.mean(design(KEY, (19, 40)) == design(jax.random.key(1), (19, 40))) < 0.05


def test_void_and_cluster_fills_voids_and_empties_clusters():
    ranks = np.asarray(void_and_cluster(KEY, (19, 40)))
    for rank in range(ranks.size):
        if rank < ranks.size // 10:
            density = blurred(ranks <= rank, 1.5)
            assert density[ranks == rank] > density[ranks <= rank].max() - 5e-5
        else:
            density = blurred(ranks < rank, 1.5)
            assert density[ranks == rank] < density[ranks >= rank].min() + 5e-5


def test_no_dot_of_a_dbs_level_has_a_better_place():
    ranks = np.array(hj.METHODS["dbs_screen"].ranks)
    for pattern, newest in [(ranks <= 170, ranks == 170), (ranks >= 40, ranks == 40)]:
        for site in map(tuple, np.argwhere(newest)):
            others = pattern.copy()
            others[site] = False
            density = blurred(blurred(others, 1), 1)
            assert density[site] < density[~others].min() + 5e-4


@pytest.mark.parametrize("design", [void_and_cluster, dbs_screen])
def test_blue_screens_have_no_low_frequencies_even_when_sparse(design):
    ranks = np.asarray(design(KEY, (64, 64)))
    for gray in (0.01, 0.1, 0.5, 0.9, 0.99):
        principal = 64 * np.sqrt(min(gray, 1 - gray))
        assert radial_power(ranks < gray * ranks.max())[1 : int(principal / 2)].mean() < 0.3


def test_green_noise_peaks_at_middle_frequencies():
    power = radial_power(np.array(hj.METHODS["green_noise"].ranks) < 2048)
    assert 0.15 < power.argmax() / 64 < 0.25
    assert power[1:5].mean() < 0.5


@pytest.mark.parametrize("shape", [64, (64,), (0, 4), (4, -1), (4.5, 4), (4, 4, 4)])
def test_bad_shapes_are_refused(shape):
    with pytest.raises(ValueError, match="two positive integers"):
        void_and_cluster(KEY, shape)
