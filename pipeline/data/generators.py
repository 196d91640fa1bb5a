"""Made-up data. All randomness comes from the seed."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.base import Outline, Source
from pipeline.data.dataset import MAX_FEATURES, Dataset, check_size, numbered
from pipeline.data.files import Files
from pipeline.support.arrays import Array
from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import NOT_NEGATIVE, Number, whole
from pipeline.support.parts import key

CACHED_NUMBERS = 2**15
FLIPPED = 0.01  # the share of the rows that get a random class
MOST_BITS = 30  # of a corner's number


@dataclass(frozen=True)
class Generator(Source):
    n_samples: int = key(whole(2, 100_000_000), "How many rows")

    is_random = follows_from_keys = True

    def draw(self) -> tuple[Array, Array]:
        raise NotImplementedError

    @property
    def features(self) -> tuple[str, ...]:
        return ("x",)

    @property
    def outline(self) -> Outline:
        return Outline(self.n_samples, 1)

    def load(self, files: Files) -> Dataset:
        check_size(self.n_samples, len(self.features), "data.n_samples with data.n_features")
        x, y = self.draw()
        return Dataset(self.name, np.ascontiguousarray(x), y.astype(float), self.features, "y")


@dataclass(frozen=True)
class WideGenerator(Generator):
    n_features: int = key(whole(1, MAX_FEATURES), "How many features")

    @property
    def features(self) -> tuple[str, ...]:
        return numbered(self.n_features)

    @property
    def outline(self) -> Outline:
        return Outline(self.n_samples, self.n_features)


@dataclass(frozen=True)
class Regression(WideGenerator):
    """The same draws as scikit-learn's make_regression, whose import would double the time of a small run."""

    noise: float = key(NOT_NEGATIVE, "The standard deviation of the noise in y")

    taken_seed = None  # scikit-learn draws from another generator

    def draw(self) -> tuple[Array, Array]:
        rng = np.random.RandomState(self.seed)
        x = rng.standard_normal((self.n_samples, self.n_features))
        y = x @ (100 * rng.uniform(size=(self.n_features, 1)))
        if self.noise:
            y += rng.normal(scale=self.noise, size=y.shape)
        return _shuffled(rng, x, y[:, 0])


@dataclass(frozen=True)
class OriginLine(Generator):
    """y = slope x + noise on even points of [0, 1], with the slope drawn from U(0, 1)."""

    noise: float = key(NOT_NEGATIVE, "The standard deviation of the noise in y, as a share of the slope")

    def draw(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(self.seed)
        x, slope = np.linspace(0, 1, self.n_samples), rng.random()
        return x[:, None], slope * x + rng.normal(scale=self.noise * slope, size=self.n_samples)


@dataclass(frozen=True)
class Classification(WideGenerator):
    """The same draws as scikit-learn's make_classification, with every feature informative.

    Each class is one or two clusters: normal rows, mixed by a random matrix and moved to a corner of a cube.
    """

    n_classes: int = key(whole(2, 100), "How many classes")

    taken_seed = None

    @property
    def outline(self) -> Outline:
        return Outline(self.n_samples, self.n_features, self.n_classes)

    def load(self, files: Files) -> Dataset:
        return replace(super().load(files), has_class_numbers=True)

    def draw(self) -> tuple[Array, Array]:
        rows, count, classes = self.n_samples, self.n_features, self.n_classes
        if classes > 2**count:
            raise GdsweepError(f"data.n_classes={classes} needs data.n_features={(classes - 1).bit_length()} or more.")
        rng, each = np.random.RandomState(self.seed), min(2, 2**count // classes)
        sizes = np.full(classes * each, int(rows * (1 / classes) / each))
        np.add.at(sizes, np.arange(rows - sizes.sum()) % len(sizes), 1)
        corners, x = _corners(rng, len(sizes), count), rng.standard_normal((rows, count))

        def move(cluster: Array, mixing: Array, corner: Array) -> None:
            np.add(np.dot(cluster, mixing), corner, out=cluster)

        with ThreadPoolExecutor(2) as threads:  # the next matrix is drawn meanwhile
            moves: list[Future[None]] = []
            for cluster, corner in zip(np.split(x, sizes.cumsum()[:-1]), corners, strict=True):
                if len(moves) == 2:  # so that few matrices are held at once
                    moves.pop(0).result()
                moves.append(threads.submit(move, cluster, rng.uniform(-1, 1, (count, count)), corner))
            for last in moves:
                last.result()
        y, flipped = np.repeat(np.arange(len(sizes)) % classes, sizes), rng.uniform(size=rows) < FLIPPED
        y[flipped] = rng.randint(classes, size=flipped.sum())
        return _shuffled(rng, x, y)


@dataclass(frozen=True)
class Conditioned(WideGenerator):
    """The columns have mean zero, so the condition number is the same with an intercept as without."""

    condition: float = key(Number("a number from 1 to 1e24", 1, 1e24), "The largest curvature over the smallest")
    noise: float = key(NOT_NEGATIVE, "The standard deviation of the noise in y")

    def draw(self) -> tuple[Array, Array]:
        rows, count = self.n_samples, self.n_features
        if count < 2 or rows <= count:
            raise GdsweepError(
                "data=conditioned needs data.n_features of 2 or more, and more data.n_samples than that."
            )
        rng = np.random.default_rng(self.seed)
        draws = rng.normal(size=(rows, count))
        orthonormal = np.linalg.qr(draws - draws.mean(axis=0))[0]
        rotation = np.linalg.qr(rng.normal(size=(count, count)))[0]
        x = (orthonormal * np.sqrt(rows * np.geomspace(1, 1 / self.condition, count))) @ rotation
        return x, x @ rng.normal(size=count) + rng.normal(scale=self.noise, size=rows)


@dataclass(frozen=True)
class SineCurve(Generator):
    """y = sin(2 pi x) + noise, with x drawn from U(-1, 1)."""

    noise: float = key(NOT_NEGATIVE, "The standard deviation of the noise in y")

    def draw(self) -> tuple[Array, Array]:
        rng = np.random.default_rng(self.seed)
        x = rng.uniform(-1, 1, self.n_samples)
        return x[:, None], np.sin(2 * np.pi * x) + rng.normal(scale=self.noise, size=self.n_samples)


def _shuffled(rng: "np.random.RandomState", x: Array, y: Array) -> tuple[Array, Array]:
    rows, columns = rng.permutation(len(x)), rng.permutation(x.shape[1])
    for part in np.array_split(x, x.size // CACHED_NUMBERS + 1):
        part[:] = part.take(columns, axis=1)
    return x.take(rows, axis=0), y[rows]


def _corners(rng: "np.random.RandomState", count: int, dimensions: int) -> Array:
    """Distinct ones of the cube from -1 to 1. The last coordinates are the bits of distinct numbers."""
    bits = min(dimensions, MOST_BITS)
    first, share = rng.randint(2, size=(count, dimensions - bits)), count / 2**bits
    if share <= 0.01:
        numbers: dict[int, None] = {}
        while len(numbers) < count:
            numbers[rng.randint(2**bits)] = None
        chosen = np.array(list(numbers))
    else:
        chosen = rng.permutation(2**bits)[:count] if share < 1 else np.arange(count)
    return 2.0 * np.hstack([first, chosen[:, None] >> np.arange(bits)[::-1] & 1]) - 1
