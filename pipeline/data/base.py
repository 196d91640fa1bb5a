"""What a source of data declares."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.data.files import Files
from pipeline.support.errors import GdsweepError
from pipeline.support.kinds import FLAG, FRACTION, SEED, Or, whole
from pipeline.support.parts import Part, key

MAX_FOLDS = 1000
REFIT = "refit"  # as data.fold: the setting that the folds chose, on all the training rows


class Outline(NamedTuple):
    rows: int
    features: int
    classes: int = 0


@dataclass(frozen=True)
class Source(Part):
    group = "data"

    standardize: bool = key(FLAG, "Whether each feature is scaled to size 1, and centred if there is an intercept")
    degree: int = key(whole(1, 30), "Fits a polynomial: the features are all products of up to this many columns")
    test_fraction: float = key(FRACTION, "The share of the rows that is kept out of training, at random, to test on")
    folds: int | None = key(Or(whole(2, MAX_FOLDS), None), "Cross-validate on this many parts of the training rows")
    fold: int | str | None = key(
        Or(Or(whole(0, MAX_FOLDS - 1), REFIT), None),
        "The one part that is held out, counted from 0; null for each in turn, and refit for none",
        applies=lambda source: source.folds is not None,
        needs="data.folds",
    )
    seed: int = key(
        SEED,
        "Draws generated data, and chooses the held-out rows",
        applies=lambda source: source.is_random or source.test_fraction > 0 or source.folds is not None,
        needs="generated data, data.folds, or a data.test_fraction above 0",
    )

    is_random = False  # its numbers depend on the seed
    reads_pairs = False  # new rows for its runs come as index:value pairs, not as a table
    follows_from_keys = False  # its keys say all, so a job's id and record need nothing of its numbers

    @property
    def users_file(self) -> str | None:
        """The file of a user's that it reads, whose numbers a record must then keep."""
        return None

    def load(self, files: Files) -> Dataset:
        raise NotImplementedError

    @property
    def outline(self) -> Outline | None:
        """Its size, where that is known without loading it."""
        return None

    @property
    def taken_seed(self) -> int | None:
        """The seed whose stream from `default_rng` makes its numbers, so that a start must not draw from it too."""
        return self.seed if self.is_random else None

    @property
    def title(self) -> str:
        """The default name of its experiment."""
        return self.name

    @property
    def validates(self) -> bool:
        """Whether it holds out a fold, and so never meets the test rows."""
        return self.folds is not None and self.fold != REFIT

    @property
    def has_test_rows(self) -> bool:
        return self.test_fraction > 0

    def check(self) -> None:
        """Refuses keys that contradict each other."""
        if self.folds and isinstance(self.fold, int) and self.fold >= self.folds:
            raise GdsweepError(f"data.fold={self.fold} is none of the {self.folds} folds, which count from 0.")

    @property
    def unsplit(self) -> Self:
        """The same source with no rows held out."""
        return replace(self, test_fraction=0.0, folds=None, fold=None)

    @property
    def unprepared(self) -> Self:
        """The source without the keys that only say how its numbers are used, and so equal where those numbers are."""
        return replace(self.unsplit, standardize=False, degree=1, seed=self.seed if self.is_random else 0)


@dataclass(frozen=True)
class NoData(Source):
    """What a job has in place of a source where its model is a function of theta alone."""

    standardize: bool = False  # and so no keys
    degree: int = 1
    test_fraction: float = 0.0
    folds: None = None
    fold: None = None
    seed: int = 0

    follows_from_keys = True

    def load(self, files: Files) -> Dataset:
        return Dataset(self.name, np.empty((0, 0)), np.empty(0), (), "")


NO_DATA = NoData("none")
