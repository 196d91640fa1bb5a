"""Which rows of a dataset a job fits, and on which it is scored."""

import hashlib
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.data.base import Source
from pipeline.data.dataset import Dataset
from pipeline.support.errors import GdsweepError
from pipeline.support.words import counted, listed

Mask = NDArray[np.bool_]

FOLD_STREAM = 1  # so that folds are not drawn from the numbers that chose the test rows


class Split(NamedTuple):
    """A run that holds a fold out has no test rows: they are in none of the three."""

    training: Mask
    validation: Mask
    test: Mask


def split_of(source: Source, dataset: Dataset, classes: tuple[str, ...]) -> Split:
    """`classes` are those that the model tells apart. Refuses a split that leaves too few rows of any kind."""
    test = _test_rows(source, dataset)
    if source.test_fraction and (lacking := _classes_lacking(~test, dataset, classes)):
        seed = "" if source.follows_from_keys else f"={source.seed}"  # there it fails jobs, which are listed by reason
        raise GdsweepError(
            f"No row of {lacking} is left to train on. Lower data.test_fraction, or change data.seed{seed}."
        )
    validation = np.zeros_like(test)
    if source.folds is None or not isinstance(source.fold, int):
        return Split(~test, validation, test)
    y = dataset.y[~test]
    _check_folds(source.folds, y, classes)
    validation[~test] = folds_of(y if classes else np.zeros(len(y)), source.folds, source.seed) == source.fold
    return Split(~test & ~validation, validation, np.zeros_like(test))


def note_on_test_rows(source: Source, dataset: Dataset, classes: tuple[str, ...]) -> str:
    """Empty unless they lack a class. They are drawn without regard to classes, and stored runs depend on that."""
    if not source.has_test_rows or not (lacking := _classes_lacking(_test_rows(source, dataset), dataset, classes)):
        return ""
    lead = f"With data.seed={source.seed}, no" if source.test_fraction else "No"
    return f"{lead} test row is of {lacking}, so the test scores do not show how well such rows are predicted."


def held_out_digest(source: Source, dataset: Dataset, classes: tuple[str, ...]) -> str:
    """A hash of the held-out rows' places in their source, and of their targets. The features are no part of it."""
    split = split_of(source, dataset, classes)
    if not len(test := np.flatnonzero(split.validation | split.test)):
        return ""
    places = test if dataset.source_rows is None else dataset.source_rows[test]
    digest = hashlib.sha256(places.astype(np.int64).data)
    if source.is_random:  # its keys say which rows it makes, and unlike their last bits, on every machine
        made_by = source.plugin.digest if source.plugin else source.name
        digest.update(repr((made_by, sorted(source.unprepared.settings.items()))).encode())
    elif dataset.classes:  # their numbers depend on which classes the other rows have
        numbers, order = np.unique(dataset.y[test].astype(int), return_inverse=True)
        digest.update(repr([dataset.classes[number] for number in numbers]).encode() + order.astype(np.int64).tobytes())
    else:
        digest.update(dataset.y[test].data)
    return digest.hexdigest()[:12]


def folds_of(strata: NDArray[np.float64], folds: int, seed: int) -> NDArray[np.intp]:
    """Each row's fold. The rows are shuffled, and then dealt out like cards, one stratum after another."""
    shuffled = np.random.default_rng([seed, FOLD_STREAM]).permutation(len(strata))
    dealt = shuffled[np.argsort(strata[shuffled], kind="stable")]
    found = np.empty_like(dealt)
    found[dealt] = np.arange(len(strata)) % folds
    return found


def held_out(rows: int, fraction: float, seed: int) -> Mask:
    return np.random.default_rng(seed).permutation(rows) < math.ceil(round(rows * fraction, 9))


def held_out_of(dataset: Dataset, fraction: float, seed: int) -> Mask:
    if not fraction:
        return np.zeros(len(dataset.y), bool)
    # Drawn among the file's rows, so that features with different gaps are tested on the same rows.
    test = held_out(dataset.source_count or len(dataset.y), fraction, seed)
    test = test if dataset.source_rows is None else test[dataset.source_rows]
    if not test.any() or np.sum(~test) < 2:
        advice = "Lower it." if test.any() else "Raise it."
        raise GdsweepError(f"data.test_fraction={fraction} holds out {test.sum()} of {len(test)} rows. {advice}")
    return test


def _test_rows(source: Source, dataset: Dataset) -> Mask:
    test = held_out_of(dataset, source.test_fraction, source.seed)
    test[len(test) - dataset.test_count :] = True
    return test


def _classes_lacking(rows: Mask, dataset: Dataset, classes: tuple[str, ...]) -> str:
    """In words, or empty."""
    if not classes:
        return ""
    is_there = np.isin(np.unique(dataset.y), dataset.y[rows])
    names = [f"'{classes[number]}'" for number in np.flatnonzero(~is_there)]
    return f"the {'classes' if len(names) > 1 else 'class'} {listed(names)}" if names else ""


def _check_folds(folds: int, y: NDArray[np.float64], classes: tuple[str, ...]) -> None:
    if classes:
        counts = np.unique(y, return_counts=True)[1]
        most, need = int(counts.min()), "a row of each class"
        supply = f"the class '{classes[counts.argmin()]}' has {counted(most, 'training row')}"
    else:
        most, need, supply = len(y) // 2, "two rows, for R squared", f"there are {len(y):,} training rows"
    if folds > most:
        advice = f"Use data.folds={most} or fewer." if most > 1 else "That is too few for any folds."
        raise GdsweepError(f"data.folds={folds}: each fold needs {need}, but {supply}. {advice}")
