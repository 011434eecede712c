"""Seeded data sets with a known structure."""

import numpy as np

from novikov_opt.data.dataset import Dataset
from novikov_opt.numerics.arrays import Array

__all__ = ["blobs", "checkerboard", "planted_bands", "rings", "separable", "spirals", "wave"]

__all__ = ["blobs", "checkerboard", "planted_bands", "rings", "separable", "spirals", "wave"]


def blobs(rows: int = 100, features: int = 2, distance: float = 2.5, seed: int = 0) -> Dataset:
    """Two standard normal classes whose centres are `distance` apart.

    Args:
        rows: How many, in both classes together.
        features: How many columns.
        distance: Between the centres.
        seed: For the draw.

    Returns:
        A `Dataset` with the labels 0 and 1.

    Examples:
        >>> no.generate.blobs(50, 3)
        Dataset(50 rows × 3 features, 2 classes)
    """
    y = np.arange(rows) % 2
    noise = np.random.default_rng(seed).normal(size=(rows, features))
    return Dataset(noise + np.outer(y - 0.5, np.full(features, distance / features**0.5)), y)


def separable(rows: int = 100, features: int = 2, margin: float = 0.2, seed: int = 0) -> Dataset:
    """Normal rows, pushed `margin` away from a random plane on either side.

    Args:
        rows: How many, in both classes together.
        features: How many columns.
        margin: The least distance of a row from the plane.
        seed: For the draw.

    Returns:
        A `Dataset` with the labels 0 and 1.

    Examples:
        >>> no.solve(no.Separation(no.generate.separable())).separable
        True
    """
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    X, normal = rng.normal(size=(rows, features)), rng.normal(size=features)
    normal /= np.linalg.norm(normal)
    heights = X @ normal
    return Dataset(X + np.outer((2 * y - 1) * (np.abs(heights) + margin) - heights + 0.5, normal), y)


def rings(rows: int = 200, noise: float = 0.1, seed: int = 0) -> Dataset:
    """Two rings about one centre, of radius 1 and 2.

    Args:
        rows: How many, in both classes together.
        noise: The deviation of the normal noise.
        seed: For the draw.

    Returns:
        A `Dataset` with the labels 0 and 1.

    Examples:
        >>> no.generate.rings(50)
        Dataset(50 rows × 2 features, 2 classes)
    """
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    return _polar(1 + y + noise * rng.normal(size=rows), rng.uniform(0, 2 * np.pi, rows), y)


def spirals(rows: int = 200, turns: float = 1.5, noise: float = 0.02, seed: int = 0) -> Dataset:
    """Two interlocked spirals.

    Args:
        rows: How many, in both classes together.
        turns: How often each spiral goes round.
        noise: The deviation of the normal noise.
        seed: For the draw.

    Returns:
        A `Dataset` with the labels 0 and 1.

    Examples:
        >>> no.generate.spirals(50)
        Dataset(50 rows × 2 features, 2 classes)
    """
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    radius = rng.uniform(0.15, 1, rows)
    return _polar(radius + noise * rng.normal(size=rows), 2 * np.pi * turns * radius + np.pi * y, y)


def checkerboard(rows: int = 400, squares: int = 4, seed: int = 0) -> Dataset:
    """Uniform points on a board of `squares` by `squares`.

    Args:
        rows: How many, in both classes together.
        squares: How many along each side.
        seed: For the draw.

    Returns:
        A `Dataset` with the labels 0 and 1.

    Examples:
        >>> no.generate.checkerboard(50)
        Dataset(50 rows × 2 features, 2 classes)
    """
    X = np.random.default_rng(seed).uniform(0, squares, (rows, 2))
    return Dataset(X, X.astype(int).sum(1) % 2)


def wave(rows: int = 100, noise: float = 0.15, seed: int = 0) -> Dataset:
    """Numbers to predict: sin x for x between 0 and 2π, with normal noise.

    Args:
        rows: How many.
        noise: The deviation of the noise.
        seed: For the draw.

    Returns:
        A `Dataset` with one feature.

    Examples:
        >>> no.generate.wave(50)
        Dataset(50 rows × 1 features, numeric targets)
    """
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2 * np.pi, rows)
    return Dataset(x[:, None], np.sin(x) + noise * rng.normal(size=rows))


def planted_bands(
    rows: int = 100,
    features: int = 500,
    *,
    width: int = 15,
    mixed: bool = False,
    shift: float = 0.3,
    seed: int = 0,
) -> tuple[Dataset, Array]:
    """Standard normal noise in which only two bands of features tell the classes apart, and their mask.

    In a band, each class's mean is `shift` from zero, in one direction or, if `mixed`, in random ones.

    Args:
        rows: How many, in both classes together.
        features: How many columns.
        width: The features in each band.
        mixed: Whether the signs differ within a band.
        shift: The distance of each class's mean from zero.
        seed: For the draw.

    Returns:
        A `Dataset`, and the mask of the features in the bands.

    Examples:
        >>> data, planted = no.generate.planted_bands(50, 100, width=10)
        >>> int(planted.sum())
        20
    """
    rng, y = np.random.default_rng(seed), np.arange(rows) % 2
    planted = np.zeros(features, bool)
    for start in (features // 5, 3 * features // 5):
        planted[start : start + min(width, features // 5 + 1)] = True
    means = shift * planted * (rng.choice([-1, 1], features) if mixed else 1)
    return Dataset(rng.normal(size=(rows, features)) + np.outer(2 * y - 1, means), y), planted


def _polar(radius: Array, angle: Array, y: Array) -> Dataset:
    return Dataset(np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), y)
