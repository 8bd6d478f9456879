import warnings
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

import halftone_jax as hj
from halftone_jax import class_matrices, pair_classifier, srkda
from halftone_jax.core import storage
from halftone_jax.models import bags

DATA = Path(__file__).parent / "data"


def blobs(count=90, seed=0, spread=0.6):
    """Three classes of unequal size in four dimensions, of very different scales."""
    random = np.random.default_rng(seed)
    labels = np.resize([0, 1, 2, 0, 1, 0], count)
    points = 2 * np.eye(3, 4)[labels] + spread * random.normal(size=(count, 4))
    return points * [1, 1e-4, 1e3, 1] + [0, 0.01, 0, -5], labels


def kernel(train, rows, gamma):
    mean, scale = train.mean(0), train.std(0)
    return np.exp(-gamma / 4 * cdist((rows - mean) / scale, (train - mean) / scale, "sqeuclidean"))


def centred_targets(labels):
    indicators = np.eye(3)[labels]
    return scipy.linalg.orth(indicators - indicators.mean(0), 1e-9) * len(labels) ** 0.5


def reference_distances(gram, points, labels, ridge, rows):
    """Kernel ridge regression in float64. `gram` compares its rows with the training points."""
    own = gram(points)
    weights = np.linalg.solve(own + ridge * np.eye(len(own)), centred_targets(labels))
    centroids = [(own @ weights)[labels == label].mean(0) for label in range(3)]
    return cdist(gram(rows) @ weights, centroids, "sqeuclidean")


def test_the_weights_span_the_leading_eigenvectors_of_eq_12():
    points, labels = blobs(18, spread=2)
    gram = kernel(points, points, 4)
    same_class = (labels[:, None] == labels) / np.bincount(labels)[labels]
    values, vectors = scipy.linalg.eigh(gram @ same_class @ gram, gram @ gram)
    np.testing.assert_allclose(values[-4:], [0, 1, 1, 1], atol=1e-8)
    model = srkda.fit(points, labels, gamma=4, ridge=0)
    # Of the three, one maps every sample to the same value, and Gram-Schmidt removes it.
    ours = np.column_stack([model.weights, np.linalg.solve(gram, np.ones(18))])
    assert scipy.linalg.subspace_angles(ours, vectors[:, -3:]).max() < 1e-4


def test_a_stretch_adds_the_linear_embedding_to_the_kernel():
    (points, labels), (others, _) = blobs(), blobs(20, seed=1)
    rows, new = ((part - points.mean(0)) / points.std(0) for part in (points, others))
    linear = np.linalg.solve(rows.T @ rows + np.eye(4), rows.T @ centred_targets(labels))
    linear *= np.sqrt(3 * 4 / (rows @ linear).var(0).sum())

    def gram(part):
        squares = cdist(part, rows, "sqeuclidean")
        return np.exp(-0.5 / 6 * (squares + cdist(part @ linear, rows @ linear, "sqeuclidean")))

    model = srkda.fit(points, labels, gamma=0.5, ridge=0.1, stretch=3)
    expected = reference_distances(gram, rows, labels, 0.1, new)
    np.testing.assert_allclose(jax.jit(srkda.distances)(model, others), expected, atol=2e-3)
    with pytest.raises(ValueError, match="stretch must be 0 or more"):
        srkda.fit(points, labels, stretch=-1)


def test_a_bag_lies_at_the_mean_of_its_parts_that_are_not_empty():
    points, labels = blobs()
    model = srkda.fit(points, labels)
    parts = blobs(12, seed=1)[0].reshape(4, 3, 4)
    parts[1, 0] = parts[3] = 0
    means = [np.mean(srkda.embed(model, bag), 0) for bag in (parts[0], parts[1, 1:], parts[2])]
    expected = cdist([*means, [0, 0]], model.centroids, "sqeuclidean")
    np.testing.assert_allclose(srkda.distances(model, parts, in_bags=True), expected, atol=1e-4)
    with pytest.raises(ValueError, match="bags need the shape"):
        srkda.distances(model, points, in_bags=True)


def test_training_favours_a_bags_unusual_parts_and_passes_over_empty_ones():
    parts = np.random.default_rng(0).normal(size=(200, 16, 8))
    parts[:, 3] *= 5
    parts[:, 8:] = 0
    rows, labels = bags.training_parts(parts, np.arange(200))
    places = [(parts[bag] == row).all(1).argmax() for row, bag in zip(rows, labels, strict=True)]
    np.testing.assert_array_equal(rows, parts[labels, places])
    assert len(set(zip(labels, places, strict=True))) == 800 and max(places) < 8
    assert places.count(3) > 190  # An even draw would give 100.


def test_each_tile_gets_the_features_of_its_own_square():
    dots = np.random.default_rng(0).random((2, 40, 50)) < 0.4
    tiled, whole = (pair_classifier.PairFeatures(radius=2, tile=tile) for tile in (16, None))
    squares = [dots[:, y : y + 16, x : x + 16] for y in (0, 16) for x in (0, 16, 32)]
    np.testing.assert_allclose(tiled(dots), whole(np.stack(squares, 1)), atol=1e-6)
    np.testing.assert_allclose(tiled(dots[:, :9, :12])[:, 0], whole(dots[:, :9, :9]), atol=1e-6)
    with pytest.raises(ValueError, match="tile must exceed the radius"):
        pair_classifier.PairFeatures(tile=5)


def test_responses_are_gram_schmidt_of_the_indicators():
    labels = np.repeat([0, 1, 2, 3], [5, 1, 3, 2])
    done = [np.ones(11)]
    for label in range(3):
        vector = (labels == label) - sum(u * (u @ (labels == label)) / (u @ u) for u in done)
        done.append(vector / np.sqrt(np.mean(vector**2)))
    np.testing.assert_allclose(srkda.responses([5, 1, 3, 2])[labels].T, done[1:], atol=1e-12)


@pytest.mark.parametrize(("rank", "tolerance"), [(0, 2e-3), (80, 0.05)])
def test_distances_match_float64(rank, tolerance):
    (points, labels), (rows, _) = blobs(), blobs(seed=1)
    model = srkda.fit(points, labels, gamma=0.3, ridge=0.03, rank=rank)
    assert len(model.landmarks) == (rank or 90)
    expected = reference_distances(partial(kernel, points, gamma=0.3), points, labels, 0.03, rows)
    np.testing.assert_allclose(srkda.distances(model, rows), expected, tolerance, tolerance)


def test_the_low_rank_solve_uses_every_chunk_of_samples():
    (points, labels), (rows, _) = blobs(1500, spread=1), blobs(seed=1)
    model = srkda.fit(points, labels, gamma=0.1, ridge=0.1, rank=80)
    expected = reference_distances(partial(kernel, points, gamma=0.1), points, labels, 0.1, rows)
    np.testing.assert_allclose(srkda.distances(model, rows), expected, 0.02, 0.02)


@pytest.mark.parametrize("ridge", [0, 5])
def test_the_linear_form_solves_eq_26_even_with_a_repeated_feature(ridge):
    points, labels = blobs()
    points[:, 3] = points[:, 0]
    design = np.column_stack([(points - points.mean(0)) / points.std(0), np.ones(90)])
    targets = srkda.responses(np.bincount(labels))[labels]
    expected = np.linalg.pinv(design.T @ design + ridge * np.eye(5), 1e-10) @ design.T @ targets
    model = srkda.fit(points, labels, kernel="linear", ridge=ridge)
    np.testing.assert_allclose(model.weights, expected, atol=1e-4)


@pytest.mark.parametrize("rank", [0, 80])
def test_a_singular_kernel_stays_accurate(rank):
    (points, labels), (rows, truth) = blobs(spread=0.3), blobs(seed=1, spread=0.3)
    points[60:], labels[60:] = points[:30], labels[:30]
    points[:, 3] = rows[:, 3] = 0.1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = srkda.fit(points, labels, gamma=1e-3, ridge=0, rank=rank)
    assert bool(caught) == (model.ridge > 0)
    assert rank or f"used {model.ridge:g}" in str(caught[0].message)
    np.testing.assert_array_equal(srkda.predict(model, rows), truth)


def test_tuning_follows_the_validation_samples():
    (points, labels), (rows, truth) = blobs(), blobs(seed=1)
    model, trials = srkda.tune(points, labels, rows, truth, gammas=(3000, 0.3), ridges=(0.1,))
    assert model.gamma == 0.3 and trials[0].accuracy < 0.6
    right = np.asarray(srkda.predict(model, rows)) == truth
    assert trials[1].accuracy == pytest.approx(
        np.mean([right[truth == k].mean() for k in range(3)])
    )


def test_any_integer_labels_and_shapes_work_plainly_and_under_jit():
    points, labels = blobs(spread=0.2)
    points, labels = points.reshape(90, 2, 2), np.array([7, -2, 40])[labels]
    model = srkda.fit(points, labels)
    np.testing.assert_array_equal(srkda.predict(model, points), labels)
    np.testing.assert_array_equal(jax.jit(srkda.predict)(model, points), labels)
    np.testing.assert_array_equal(jax.jit(lambda m: srkda.predict(m, points))(model), labels)


def test_bad_input_is_named():
    points, labels = blobs()
    with pytest.raises(ValueError, match="two classes"):
        srkda.fit(points, 0 * labels)
    with pytest.raises(ValueError, match="one label for each"):
        srkda.fit(points, labels[1:])
    with pytest.raises(TypeError, match="integers"):
        srkda.fit(points, labels.astype(str))
    with pytest.raises(ValueError, match="gamma"):
        srkda.fit(points, labels, gamma=0)
    with pytest.raises(ValueError, match="4 features"):
        srkda.predict(srkda.fit(points, labels), points[:, :3])
    with pytest.raises(ValueError, match="give a rank"):
        srkda.fit(*blobs(40000), rank=0)
    points[5, 1] = np.nan
    with pytest.raises(ValueError, match="sample 5"):
        srkda.fit(points, labels)


@pytest.mark.parametrize("stretch", [0, 2])
@pytest.mark.parametrize("form", srkda.KERNELS)
def test_a_model_saves_and_loads(tmp_path, form, stretch):
    points, labels = blobs()
    model = srkda.fit(points, labels, kernel=form, stretch=stretch)
    srkda.save(tmp_path / "model", model)
    loaded = srkda.load(tmp_path / "model")
    np.testing.assert_array_equal(srkda.distances(loaded, points), srkda.distances(model, points))


def test_files_of_version_1_still_work():
    points, labels = blobs(seed=1, spread=0.2)
    np.testing.assert_array_equal(srkda.predict(srkda.load(DATA / "srkda_v1.npz"), points), labels)
    classifier = pair_classifier.load(DATA / "pair_classifier_v1.npz")
    ramp = np.tile(np.linspace(0.1, 0.9, 90), (70, 1))
    halftones = np.stack([hj.halftone(ramp, name) for name in ("jarvis", "floyd_steinberg")])
    assert classifier.classify(halftones) == ["jarvis", "floyd_steinberg"]
    assert classifier.classify(halftones[0]) == "jarvis"


def test_a_stretched_model_of_version_2_still_works():
    points, labels = blobs(seed=1, spread=0.2)
    model = srkda.load(DATA / "srkda_v2.npz")
    assert model.directions.shape == (4, 2)
    np.testing.assert_array_equal(srkda.predict(model, points), labels)


def test_storage_refuses_what_it_cannot_read(tmp_path):
    path = tmp_path / "model.npz"
    storage.save(path, kind="srkda", version=3, metadata={}, arrays={"a": np.arange(99)})
    assert storage.kind_of(path) == "srkda"
    with pytest.raises(storage.StorageError, match=r"version 3.*Upgrade"):
        srkda.load(path)
    with pytest.raises(storage.StorageError, match="not 'pair_classifier'"):
        pair_classifier.load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(storage.StorageError, match="damaged"):
        srkda.load(path)


def test_storage_never_pickles(tmp_path):
    path, objects = tmp_path / "model.npz", np.array([{}])
    with pytest.raises(ValueError, match="pickle"):
        storage.save(path, kind="srkda", version=1, metadata={}, arrays={"a": objects})
    assert not list(tmp_path.iterdir())
    with np.load(DATA / "srkda_v1.npz") as stored:
        np.savez(path, **stored, extra=objects)
    with pytest.raises(storage.StorageError):
        srkda.load(path)


def pair_like_matrices():
    """Matrices that sum to 1 and differ only slightly, as pair matrices do."""
    points, labels = blobs(60)
    matrices = 1 + 0.01 * (points - points.mean(0)) / points.std(0)
    return (matrices / matrices.sum(1, keepdims=True)).reshape(60, 2, 2), labels


def test_class_matrices_reach_the_least_squares_solution():
    matrices, labels = pair_like_matrices()
    rows, targets = matrices.reshape(60, 4), np.eye(3)[labels]
    best = np.linalg.lstsq(rows, targets)[0]
    descent = class_matrices.fit(matrices, labels, step=0.005, outer=2000, outer_tolerance=1e-6)
    assert descent.passes < 2000
    np.testing.assert_allclose(descent.matrices.reshape(3, 4).T, best, atol=0.02 * abs(best).max())
    np.testing.assert_allclose(
        class_matrices.scores(descent.matrices, matrices), rows @ best, atol=0.02
    )


@pytest.mark.parametrize(("inner_tolerance", "outer_tolerance"), [(0, 0), (0.1, 0), (0, 1e-2)])
def test_class_matrices_take_the_papers_steps(inner_tolerance, outer_tolerance):
    matrices, labels = pair_like_matrices()
    eta = 0.2 / (2 * (matrices**2).sum((1, 2)).max())
    expected, errors = np.zeros((3, 2, 2)), [np.inf]
    for _ in range(6):
        total = 0
        for matrix, target in zip(matrices, np.eye(3)[labels], strict=True):
            for _ in range(4):
                residual = target - (expected * matrix).sum((1, 2))
                expected += 2 * eta * residual[:, None, None] * matrix
                error = ((target - (expected * matrix).sum((1, 2))) ** 2).sum()
                if abs(error - (residual**2).sum()) < inner_tolerance:
                    break
            total += error
        errors.append(total / 60)
        if abs(errors[-1] - errors[-2]) < outer_tolerance:
            break
    tolerances = {"inner_tolerance": inner_tolerance, "outer_tolerance": outer_tolerance}
    descent = class_matrices.fit(
        matrices, labels, step=0.2, inner=4, outer=6, whiten=False, **tolerances
    )
    np.testing.assert_allclose(descent.matrices, expected, atol=1e-5)
    assert (descent.passes, descent.error) == (len(errors) - 1, pytest.approx(errors[-1], 1e-4))
