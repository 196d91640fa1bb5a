"""Jobs held against their data and plug-ins, before anything runs or is stored."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.data.base import Outline, Source
from pipeline.data.dataset import Dataset, check_size
from pipeline.data.features import Polynomial
from pipeline.data.library import DataLibrary
from pipeline.data.matrices import extremes
from pipeline.data.splits import note_on_test_rows, split_of
from pipeline.jobs.automatic import problem_for
from pipeline.jobs.job import Job
from pipeline.problems.function import Function
from pipeline.problems.loss import Loss
from pipeline.problems.problem import MAX_PARAMETERS, Problem
from pipeline.problems.sample import Sample
from pipeline.problems.targets import ask_if_labels, classes_for
from pipeline.support.cores import one_blas_thread
from pipeline.support.errors import GdsweepError
from pipeline.support.plugin import FAULTS, Plugin, describe
from pipeline.tracking.store import StoredRun

MAX_PATH_VALUES = 50_000_000
LARGEST_EXPONENT = 100
TRIAL_ROWS = 200  # on which a user's loss is checked


class Size(NamedTuple):
    rows: int = 0
    columns: int = 0
    parameters: int = 0
    holds_out: bool = False  # and so has one more curve


class Preflight:
    """Admits the jobs of one launch, and checks each distinct part of them once."""

    def __init__(self, library: DataLibrary, whole_path: bool = False, parents: Sequence[StoredRun] = ()) -> None:
        self.library, self.whole_path = library, whole_path
        self.summaries: dict[str, None] = {}  # what was read
        self.untested: dict[str, str] = {}  # for each dataset whose test rows lack a class, the first note of that
        self.sizes: dict[str, Size] = {}  # by job id
        self._sizes: dict[tuple[Source, Loss | Function], Size] = {}
        self._outlined: dict[tuple[Outline, Polynomial, Loss], Size] = {}
        self._problem: dict[tuple[Source, Loss | Function], Problem] = {}
        self._failures: dict[Source, str] = {}
        self._parents: dict[str | None, StoredRun] = {run.id: run for run in parents}
        self._optimizers: set[Plugin | None] = set()

    def admit(self, jobs: Sequence[Job]) -> list[Job]:
        """Checks the jobs, and gives them with their ids."""
        for job in jobs:
            self._check_outline(job)
        with one_blas_thread(), np.errstate(all="ignore"):
            return [self._admitted(job) for job in jobs]

    def data(self, source: Source) -> Dataset | str:
        """The dataset, or what a user's generator raised, which fails its own jobs and no others."""
        if source not in self._failures:
            try:
                with one_blas_thread():
                    return self.library.load(source)
            except FAULTS as error:
                if isinstance(error, GdsweepError) or not source.plugin:
                    raise
                source.plugin.refuse_text_for_numbers(error)
                self._failures[source] = describe(error, [source.plugin])
        return self._failures[source]

    def _check_outline(self, job: Job) -> None:
        """Refuse what is too large before any data of the launch is made."""
        if (outline := job.data.outline) and job.model.takes_data:
            key = outline, Polynomial(job.data.degree), job.model.unpenalized
            if key not in self._outlined:
                check_size(outline.rows, outline.features, "data.n_samples with data.n_features")
                self._outlined[key] = _size(*key)
            self._check_path(job, self._outlined[key])

    def _check_path(self, job: Job, size: Size) -> None:
        if self.whole_path and (values := job.stop.max_iter * size.parameters) > MAX_PATH_VALUES:
            raise GdsweepError(
                f"theta in tracking.series could come to {values:,} values a run; the limit is {MAX_PATH_VALUES:,}. "
                "Lower stop.max_iter, or leave it out."
            )

    def _admitted(self, job: Job) -> Job:
        # Where data follows from its keys, a finished sweep is known without making it all again.
        data = None if job.data.follows_from_keys else self.data(job.data)
        job = job.identified(data.digest, data.recipe) if isinstance(data, Dataset) else job.identified()
        if isinstance(data, str):
            self.sizes[job.id] = Size()
            return job
        key = job.data if data else replace(job.data, seed=0), job.model.unpenalized
        if key not in self._sizes:
            self._sizes[key] = self._checked_size(job.data, job.model.unpenalized)
            if job.model.takes_data and not self._fits_what_its_parent_did(job):
                ask_if_labels(job.model, self.library.load(job.data))
        size = self.sizes[job.id] = self._sizes[key]
        job.init.check(size.parameters, job.model.parameter_order)
        if job.model.statement or job.init.may_break(job.model.penalty):
            with _only_refusals(job.model.plugin):
                job.init.check_within(self._checked_problem(job))
        self._check_path(job, size)
        if job.optimizer.plugin not in self._optimizers:
            self._optimizers.add(job.optimizer.plugin)
            with _only_refusals(job.optimizer.plugin):
                job.optimizer.check(size.parameters)
        return job

    def _fits_what_its_parent_did(self, job: Job) -> bool:
        """Then the stored run has settled what its target is. A plain rerun's parent is not among `parents`."""
        if job.parent not in self._parents:
            return bool(job.parent)
        before = self._parents[job.parent].params
        return all(before.get(key) == job.settings.get(key) for key in ("model", "data", "data.path", "data.target"))

    def _checked_problem(self, job: Job) -> Problem:
        """Only the last is kept, as it holds a copy of its data."""
        if (key := (job.data, job.model)) not in self._problem:
            self._problem = {key: problem_for(job.model, job.data, self.library.load(job.data))}
            self._problem[key].check()
        return self._problem[key]

    def _checked_size(self, source: Source, loss: Loss | Function) -> Size:
        if not loss.takes_data:
            with _only_refusals(loss.plugin):
                loss.check()
            return Size(parameters=len(loss.statement.names))
        dataset = self.library.load(source)
        if dataset.summary:
            self.summaries[dataset.summary] = None
        classes = classes_for(loss, dataset)
        outline = Outline(len(dataset.y), len(dataset.features), len(classes))
        size = _size(outline, Polynomial.of(source.degree, dataset.recipe), loss)
        _check_magnitudes(dataset, source.degree)
        size = size._replace(holds_out=not split_of(source, dataset, classes).training.all())
        if note := note_on_test_rows(source, dataset, classes):
            self.untested.setdefault(dataset.digest, note)
        if loss.is_foreign:
            few = replace(dataset, x=dataset.x[:TRIAL_ROWS], y=dataset.y[:TRIAL_ROWS], source_rows=None, test_count=0)
            with _only_refusals(loss.plugin):
                sample = Sample.of(loss, source.unsplit, few)
                sample.loss.check(sample.design)
        return size


def _size(outline: Outline, polynomial: Polynomial, loss: Loss) -> Size:
    """Refuses one that is past a limit."""
    columns = polynomial.count(outline.rows, outline.features) + loss.intercept
    classes = outline.classes if outline.classes in loss.class_counts else 0
    if (parameters := len(replace(loss, classes=classes).is_weight(columns))) > MAX_PARAMETERS:
        raise GdsweepError(f"model={loss.name} has {parameters:,} parameters here; the limit is {MAX_PARAMETERS:,}.")
    return Size(outline.rows, columns, parameters)


@contextmanager
def _only_refusals(plugin: Plugin | None) -> Iterator[None]:
    """Whatever else a plug-in raises is left to fail its own jobs, and no others."""
    try:
        yield
    except GdsweepError:
        raise
    except FAULTS as error:
        if plugin:
            plugin.refuse_text_for_numbers(error)


def _check_magnitudes(dataset: Dataset, degree: int) -> None:
    """Past these bounds, squares overflow or vanish."""
    low, high = extremes(dataset.x, axis=0)
    sizes = np.append(np.maximum(high, -low), np.abs(dataset.y).max())
    powers = np.append(np.full(len(low), degree), 1)
    for at in np.flatnonzero((sizes > 0) & (np.abs(np.log10(sizes)) * powers > LARGEST_EXPONENT)):
        raised = f" to the power data.degree={degree}" if powers[at] > 1 else ""
        raise GdsweepError(
            f"Column '{[*dataset.features, dataset.target][at]}' has values of size {sizes[at]:.3g}{raised}; "
            f"the limits are 1e-{LARGEST_EXPONENT} and 1e{LARGEST_EXPONENT}. Change its unit."
        )
