"""A study: some runs of one experiment, ranked, drawn and exported."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from pipeline.api.arguments import checks_arguments
from pipeline.engine.lookup import experiment_runs, find_experiment, sought_in
from pipeline.record.labels import labels_on
from pipeline.record.reading import DamagedRecordError
from pipeline.record.record import Record
from pipeline.report import notebook
from pipeline.report.edges import edges
from pipeline.report.frames import histories_frame, runs_frame
from pipeline.report.latex import latex
from pipeline.report.measures import SCORES_AND_BASELINES
from pipeline.report.ordering import WITHIN_A_PROBLEM
from pipeline.report.overall import cost_ratios, overall_order
from pipeline.report.ranking import NO_KEY, Ranking, rank, rank_with_rivals
from pipeline.report.sheets import ReportSheet, sheets
from pipeline.report.spreadsheet import csv_text
from pipeline.report.where import where as filtered
from pipeline.report.wording import Trouble, tally, troubles, winner, winner_within
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.support.progress import watching
from pipeline.tracking.address import Address, Uri
from pipeline.tracking.opening import open_store
from pipeline.tracking.store import StoredRun

if TYPE_CHECKING:
    from pipeline.engine.outcome import Outcome
    from pipeline.report.contours import Surface
    from pipeline.report.sources import Sources
    from pipeline.report.style import Picture

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Study:
    """Some runs of one experiment, as `run`, `load` and `vary` give them. A notebook shows it as a ranked table.

    `where`, `by` and `best_per` each give a new study, and can be chained.

    Example:
        >>> import pipeline as gd
        >>> study = gd.run("optimizer=gd,momentum", "optimizer.lr=0.1,0.5,5")
        >>> study.tally
        '4 converged, 2 diverged'
        >>> study.best_per("optimizer").ranking()[["optimizer", "optimizer.lr"]]
          optimizer  optimizer.lr
        0        gd           0.5
        1  momentum           0.1
        >>> steps = study.where("status = converged").histories()
        >>> study.plot("rates").savefig("rates.svg")
    """

    name: str
    address: Address
    stored: Sequence[StoredRun]
    # Where these runs are one launch: the experiment's other runs, or none where they were too many to read.
    earlier: Sequence[StoredRun] | None = ()
    condition: str = ""
    metric: str | None = None
    key: str | None = None
    sought: str | None = None  # by the experiment's last search, which gives the order unless `metric` does

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row a run: id, name, status, settings, final metrics, and the user's own tags."""
        labels = pd.DataFrame([labels_on(run) for run in self.stored], index=self._frame.index)
        return self._frame.drop(columns=["reached", "held_out"]).join(labels.sort_index(axis=1).add_prefix("tags."))

    @cached_property
    def ranked(self) -> Ranking:
        return rank(self._frame, self.metric, self.key, self.sought)

    @checks_arguments
    def where(self, condition: str | None) -> "Study":
        """A study of only the runs that pass a filter.

        Args:
            condition: Comparisons of settings, metrics or tags, such as "optimizer = gd and lr < 0.1".
        """
        if not condition:
            return self
        kept = set(filtered(self.runs, condition)["run_id"])
        both = f"{self.condition} and {condition}" if self.condition else condition
        return replace(self, stored=[run for run in self.stored if run.id in kept], earlier=(), condition=both)

    @checks_arguments
    def by(self, metric: str | None) -> "Study":
        """A study of the same runs in another order.

        Args:
            metric: What orders them, such as "steps", "gap" or "test_r2".
        """
        return replace(self, metric=metric, earlier=()) if metric else self

    @checks_arguments
    def best_per(self, key: str | None) -> "Study":
        """A study of the same runs, which compares the values of one key, each at its best setting.

        Args:
            key: Such as "optimizer". With "none", every setting stands for itself.
        """
        return replace(self, key=key) if key else self

    def ranking(self) -> pd.DataFrame:
        """A row a setting, with its seeds and folds aggregated, best first within each problem."""
        ranked = self.ranked
        table = ranked.table if self._lists_every_setting else ranked.leaders
        results = ["status", "runs", "converged", "evals", "evals_low", "evals_high", "steps", "gap", "loss"]
        results += [name for name in (*SCORES_AND_BASELINES, "score_sd", "optimum_score") if table[name].notna().any()]
        columns = ["rank", *ranked.keys, *results, ranked.measure, "problem", "run_id", "reason"]
        return table[list(dict.fromkeys(columns))].reset_index(drop=True)

    @property
    def refit(self) -> str:
        """The run id of the winner of `data.folds`, fitted on all the training rows: the one to predict with."""
        if len(found := self.refits) != 1:
            raise GdsweepError(f"There are {len(found)} refits of a winner of data.folds here. {self.winner}")
        return found[0]

    @property
    def refits(self) -> list[str]:
        """As `refit`, for each winner where the runs are of several datasets."""
        ranked = self._whole if self.earlier else self.ranked
        return list(ranked.refit_of["run_id"].reindex(ranked.winners.index).dropna())

    def overall(self) -> pd.DataFrame:
        """A row an optimizer, best first over all the problems. Empty unless two of them met two problems."""
        return overall_order(cost_ratios(self.ranked))

    @checks_arguments
    def histories(self, theta: bool = False) -> pd.DataFrame:
        """A row a step of each run: run_id, step, loss, gap, grad_norm, and any val_loss or test_loss.

        Args:
            theta: Whether to add a column for each parameter.
        """
        with open_store(self.address) as store, watching(aside=True) as observer:
            return histories_frame(store, self.stored, theta, observer)

    @checks_arguments
    def plot(self, kind: str = "curves", allow: Sequence[str | Path] = ()) -> "Picture":
        """One matplotlib figure of the sweep.

        Args:
            kind: curves, rates, map, paths, profile, scores or held_out.
            allow: The plug-ins that may run, each by its module, its file or its digest. Only paths need them.
        """
        from pipeline.report.figures import one_figure

        with watching(aside=True) as observer:
            return self._drawn(partial(one_figure, kind), allow, observer, strict=True)

    @checks_arguments
    def figures(self, allow: Sequence[str | Path] = (), observer: Observer | None = None) -> dict[str, "Picture"]:
        """All the matplotlib figures of the report, by name.

        Args:
            allow: The plug-ins that may run, each by its module, its file or its digest. Only paths need them.
            observer: Is told of any figure that cannot be drawn. By default, that is printed.
        """
        from pipeline.report.figures import all_figures

        draw = partial(all_figures, every_setting=self._lists_every_setting)
        with nullcontext(observer) if observer else watching(aside=True) as observer:
            return self._drawn(draw, allow, observer, strict=False)

    @checks_arguments
    def report(self, allow: Sequence[str | Path] = (), observer: Observer | None = None) -> str:
        """The text of one HTML page that needs no other file.

        Args:
            allow: The plug-ins that may run, each by its module, its file or its digest. Only paths need them.
            observer: Is told of any figure that cannot be drawn. By default, that is printed.
        """
        from pipeline.report.page import MAX_ROWS, page

        options = self.address.as_option()
        findings, figures = [self.winner, *self.edges], self.figures(allow, observer)
        return page(self.name, self.scope, self.ranked, findings, self.sheets(MAX_ROWS), figures, options)

    @checks_arguments
    def latex(self, top: int = 20) -> str:
        """The leading tables, as LaTeX for the booktabs package.

        Args:
            top: The most rows that a table has.
        """
        if top < 1:
            raise GdsweepError("top must be 1 or more.")
        notes = [f"{self.name}: {self.tally}. {self.scope}".rstrip(), self.winner, *self.edges]
        return latex(sheets(self.ranked, top, every_setting=False), notes)

    def csv(self) -> str:
        """Every run, as text that a spreadsheet opens safely."""
        return csv_text(self.runs)

    @property
    def tally(self) -> str:
        """How many runs have each status."""
        return tally([run.status for run in self.stored])

    @property
    def scope(self) -> str:
        """How the runs were chosen and ordered, where that is not as usual."""
        notes = [f"Only the runs where {self.condition}."] if self.condition else []
        if self.metric:
            apart = self.ranked.problems > 1 and self.ranked.by in WITHIN_A_PROBLEM
            notes.append(f"Ordered by {self.ranked.by}{' within each problem' if apart else ''}.")
        elif self.sought and self.sought == self.ranked.by:
            notes.append(f"Ordered by {self.sought}, which the last search sought.")
        return " ".join(notes)

    @property
    def winner(self) -> str:
        """Which setting is best."""
        if self.earlier is None:
            command = f"gdsweep compare {shlex.quote(self.name)}{self.address.as_option()}"
            return f"Within this launch: {winner(self.ranked)} `{command}` ranks the experiment's many other runs too."
        return winner_within(self.ranked, self._whole) if self.earlier else winner(self.ranked)

    @property
    def edges(self) -> list[str]:
        """A sentence for each best value that is the smallest or largest tried."""
        if self.earlier is None:
            return [f"Within this launch: {edge}" for edge in edges(self.ranked)]
        return edges(self._whole if self.earlier else self.ranked)

    def sheets(self, most: int, brief: bool = False) -> list[ReportSheet]:
        """The tables of `gdsweep compare`, as text."""
        return sheets(self.ranked, most, self._lists_every_setting, brief)

    def troubles(self, most: int) -> list[Trouble]:
        """Some settings that did not converge, and why."""
        return troubles(self.ranked, most)

    def __repr__(self) -> str:
        return f"<Study {self.name!r}: {self.tally}. {self.winner}>"

    def _repr_html_(self) -> str:
        tables, reasons = self.sheets(notebook.MAX_ROWS), self.troubles(notebook.MAX_TROUBLES)
        return notebook.cell(f"{self.name}: {self.tally}", [self.scope, self.winner, *self.edges], tables, reasons)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return runs_frame(self.stored)

    @cached_property
    def _whole(self) -> Ranking:
        return rank_with_rivals(self.stored, self.earlier or (), self.sought)

    @property
    def _lists_every_setting(self) -> bool:
        return self.key in (None, NO_KEY)

    def _drawn(
        self, draw: Callable[[Ranking, "Sources"], T], allow: Sequence[str | Path], observer: Observer, strict: bool
    ) -> T:
        """Once a damaged file is met, it is drawn again without the runs that have one."""
        with self._sources(allow, None if strict else observer) as sources:
            try:
                return draw(self.ranked, sources)
            except DamagedRecordError:
                if not (runs := sources.undamaged(observer)):
                    raise
                return draw(replace(self, stored=runs).ranked, sources)

    @contextmanager
    def _sources(self, allow: Sequence[str | Path], observer: Observer | None) -> Iterator["Sources"]:
        """Without an observer, data or a plug-in that cannot be had is an error."""
        from pipeline.engine.inputs import Inputs
        from pipeline.engine.pictures import surface_of
        from pipeline.report.sources import Sources

        def surface(record: Record) -> "Surface | None":
            try:
                return surface_of(record, inputs)
            except GdsweepError as error:
                if not observer:
                    raise
                observer.note(f"The paths are not drawn. {error}")
                return None

        with open_store(self.address) as store:
            inputs = Inputs(store, allow)
            yield Sources(store, self.stored, surface)


def launched(outcome: "Outcome") -> Study:
    """The runs of a launch, which know of their rivals in the rest of the experiment."""
    return Study(outcome.experiment, outcome.address, outcome.runs, outcome.earlier, sought=outcome.sought)


@checks_arguments
def load(experiment: str | None = None, *, uri: Uri = None) -> Study:
    """Open the runs that an experiment has in a store.

    Args:
        experiment: Its name. By default, the last one written.
        uri: The store: a folder, a SQLite file or a URI. By default MLFLOW_TRACKING_URI, else runs/mlflow.db.

    Returns:
        A `Study` of all its runs, whichever launch made them.

    Example:
        >>> import pipeline as gd
        >>> first = gd.run("optimizer.lr=0.1", "tracking.experiment=two_days")
        >>> second = gd.run("optimizer.lr=0.5", "tracking.experiment=two_days")
        >>> gd.load("two_days").tally
        '2 converged'
    """
    address = Address.of(uri)
    with open_store(address) as store, watching(aside=True) as observer:
        found = find_experiment(store, address, experiment)
        return Study(found.name, address, experiment_runs(store, found, observer), sought=sought_in(found))
