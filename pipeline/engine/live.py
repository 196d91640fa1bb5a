"""A launch's long runs in the store, from their first update until their records take over."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from pipeline.engine.progress import Update, joined
from pipeline.jobs.job import Job
from pipeline.record.display import Display
from pipeline.report.view import running_view_tags
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.tracking.presence import Presence
from pipeline.tracking.store import Experiment, LiveRun, Store, StoredRun

WORK_PER_SHOWING = 5  # a slow store gets its updates less often


class Live:
    """A store's fault here costs no result, so it is noted, and the launch goes on."""

    def __init__(
        self, store: Store, experiment: Experiment, presence: Presence, display: Display, observer: Observer
    ) -> None:
        self.runs: dict[str, LiveRun] = {}  # this launch's, by job id
        self._store, self._experiment, self._presence = store, experiment, presence
        self._display, self._observer = display, observer
        self._waiting: dict[str, Update] = {}  # by job id
        self._killed: list[LiveRun] = []  # of this experiment
        self._is_beginning = False  # then the store may have runs whose ids have not come back
        self._has_failed, self._next_showing = False, 0.0

    def mark_abandoned(self) -> None:
        found = self._presence.mark_abandoned(self._store)
        self._killed = [run for run in found if run.experiment_id == self._experiment.id and run.state == "KILLED"]

    def show(self, updates: Mapping[str, Update], going: Mapping[str, Job]) -> None:
        """`going` has the jobs that are to get a run and have not ended."""
        for id, update in updates.items():
            curves = update._replace(parts={})
            self._waiting[id] = self._waiting[id].then(curves) if id in self._waiting else curves
        if not updates or (began := time.monotonic()) < self._next_showing:
            return
        self._waiting = {id: update for id, update in self._waiting.items() if id in going}
        try:
            self._send(going)
        except GdsweepError as error:
            if not self._has_failed:
                self._observer.note(f"The runs go on, but MLflow may not show how far they are. {error}")
            self._has_failed = True
        self._next_showing = time.monotonic() + WORK_PER_SHOWING * (time.monotonic() - began)

    def settle(self, stored: Mapping[str, StoredRun]) -> None:
        """These jobs have their records, in their live runs or in others, so no unfinished run of theirs need stay."""
        ended = [id for id in self.runs if id in stored]
        self._discard_killed(stored, *(self.runs[id] for id in ended if self.runs[id].id != stored[id].id))
        for id in ended:
            del self.runs[id]

    def close(self) -> None:
        """What is still live is interrupted. If the store cannot be told so at once, the next launch tells it."""
        with suppress(KeyboardInterrupt, GdsweepError):
            self._store.live.kill(list(self.runs.values()), hurry=True)
            self.runs = {}
        self._presence.leave(has_live_runs=bool(self.runs or self._is_beginning))

    def _send(self, going: Mapping[str, Job]) -> None:
        signature = self._presence.sign()
        points = {id: self._display.live_points(update.points) for id, update in self._waiting.items()}
        if new := [id for id in self._waiting if id not in self.runs]:
            drafts = [self._display.live_run(going[id], self._waiting[id].began, self._experiment) for id in new]
            was_beginning, self._is_beginning = self._is_beginning, True
            for run in self._store.live.begin([replace(run, tags={**run.tags, **signature}) for run in drafts]):
                self.runs[run.job_id] = run
            self._is_beginning = was_beginning
            self._discard_killed(self.runs)
            curves = [*points.values(), *(run.points for run in self.runs.values())]
            self._store.tag_experiment(self._experiment, running_view_tags(curves, drafts[0].started))
        self._store.live.grow([(self.runs[id], points[id]) for id in points], signature)
        self.runs |= {id: replace(self.runs[id], points=joined(self.runs[id].points, points[id])) for id in points}
        self._waiting = {}

    def _discard_killed(self, job_ids: Collection[str], *others: LiveRun) -> None:
        self._store.live.discard([*others, *(run for run in self._killed if run.job_id in job_ids)])
        self._killed = [run for run in self._killed if run.job_id not in job_ids]
