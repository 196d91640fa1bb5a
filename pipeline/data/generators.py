"""Made-up data. All randomness comes from the seed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.support.errors import GdsweepError

Pair = tuple[NDArray[Any], NDArray[Any]]


def regression(n_samples: int, n_features: int, noise: float, seed: int) -> Pair:
    """The same draws as scikit-learn's make_regression, whose import would double the time of a small run."""
    rng = np.random.RandomState(seed)
    x = rng.standard_normal((n_samples, n_features))
    y = x @ (100 * rng.uniform(size=(n_features, 1)))
    if noise:
        y += rng.normal(scale=noise, size=y.shape)
    rows, columns = rng.permutation(n_samples), rng.permutation(n_features)
    for part in np.array_split(x, x.size // 2**15 + 1):  # in place and in the cache
        part[:] = part.take(columns, axis=1)
    return x.take(rows, axis=0), y[rows, 0]


def origin_line(n_samples: int, noise: float, seed: int) -> Pair:
    rng = np.random.default_rng(seed)
    x, slope = np.linspace(0, 1, n_samples), rng.random()
    return x[:, None], slope * x + rng.normal(scale=noise * slope, size=n_samples)


def classification(n_samples: int, n_features: int, n_classes: int, seed: int) -> Pair:
    from sklearn.datasets import make_classification

    if n_classes > 2**n_features:
        raise GdsweepError(f"data.n_classes={n_classes} needs data.n_features={(n_classes - 1).bit_length()} or more.")
    clusters = min(2, 2**n_features // n_classes)
    shape = {"n_informative": n_features, "n_redundant": 0, "n_classes": n_classes, "n_clusters_per_class": clusters}
    return make_classification(n_samples, n_features, random_state=seed, **shape)


def conditioned(n_samples: int, n_features: int, condition: float, noise: float, seed: int) -> Pair:
    """The columns have mean zero, so the condition number is the same with an intercept as without."""
    if n_features < 2 or n_samples <= n_features:
        raise GdsweepError("data=conditioned needs data.n_features of 2 or more, and more data.n_samples than that.")
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(n_samples, n_features))
    orthonormal = np.linalg.qr(draws - draws.mean(axis=0))[0]
    rotation = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
    x = (orthonormal * np.sqrt(n_samples * np.geomspace(1, 1 / condition, n_features))) @ rotation
    return x, x @ rng.normal(size=n_features) + rng.normal(scale=noise, size=n_samples)


def curve(n_samples: int, noise: float, seed: int) -> Pair:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, n_samples)
    return x[:, None], np.sin(2 * np.pi * x) + rng.normal(scale=noise, size=n_samples)


GENERATORS: dict[str, Callable[..., Pair]] = {
    generator.__name__: generator for generator in (regression, origin_line, classification, conditioned, curve)
}
