"""Following one descent by the clock: where it stands, and, once it proves long, its runs' curves and checkpoints."""

import random
import time
import uuid
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.descent.history import Trace
from pipeline.descent.loop import Descent
from pipeline.descent.stopping import Ending
from pipeline.engine.checkpoints import Parts, Started
from pipeline.engine.progress import Progress, Update
from pipeline.record.display import SAMPLED_STEPS
from pipeline.support.observer import Front
from pipeline.support.packing import NotPlainError, packed
from pipeline.support.plugin import Plugin

SECONDS_BETWEEN_LOOKS, LOOKS_FOR_PACE = 0.1, 30
SECONDS_BETWEEN_UPDATES = 3.0  # a run that ends sooner is short, and has none
# Large states are saved less often, so that saving takes a twentieth of the time, but not so seldom that much is lost.
WORK_PER_SAVING, MOST_SECONDS_BETWEEN_UPDATES = 20, 7.0
POINTS_AN_UPDATE, POINTS_A_CURVE = 10, 1000  # at most, and about, with each update's last step besides


class Follower:
    """Watches one descent. Each method takes runs by their places in the descent."""

    def __init__(self, descent: Descent, first: Started, began: float, saves: bool) -> None:
        self._notes: list[str] = []
        self._descent, self._began, self._origin = descent, began, uuid.uuid4().hex
        self._is_long, self._can_save = first.checkpoint is not None, True
        self._first_unsaved = descent.step + 1 if first.checkpoint and first.checkpoint.is_own else 0
        self._first_unshown = self._first_unseen = 0
        self._front: Front | None = None
        self._paces = deque([(time.monotonic(), descent.step)], LOOKS_FOR_PACE)
        self._randomness = _global_randomness(first.job.plugins)
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        self._next_update = time.monotonic() + (SECONDS_BETWEEN_UPDATES if saves else np.inf)

    def progress(self, going: Mapping[int, Started], seconds: float) -> Progress:
        """What to tell the launch after a window. `seconds` is what each run has cost so far."""
        under_way = sum(self._descent.step / one.run.rule.max_iter for one in going.values())
        progress = Progress([], under_way, self._looked_at(going), self._updates(going, seconds), self._notes)
        self._notes = []
        return progress

    def last_state(self, place: int, one: Started, trace: Trace, seconds: float) -> bytes | None:
        """The packed state of a long run that has just used up its steps, from which more steps can go on."""
        parts = self._saved(place, one, 0, seconds) if self._is_long and trace.ending == Ending.BUDGET else {}
        return packed(dict(parts)) if parts else None

    def _looked_at(self, going: Mapping[int, Started]) -> Front | None:
        if going and (now := time.monotonic()) >= self._next_look:
            step, curves = self._descent.step, self._descent.logbook.curves
            unseen = slice(self._first_unseen, step + 1), list(going)
            measure, values = "gap", curves.gap[unseen]
            if np.isnan(values).any():
                measure, values = "loss", curves.loss[unseen] + [one.run.problem.offset for one in going.values()]
            best = self._front.best if self._front and self._front.measure == measure else np.inf
            max_iter = max(one.run.rule.max_iter for one in going.values())
            self._paces.append((now, step))
            since, then = self._paces[0]
            seconds_left = (max_iter - step) * (now - since) / max(step - then, 1)
            self._front = Front(step, max_iter, measure, min(best, float(values.min())), seconds_left)
            self._first_unseen, self._next_look = step + 1, now + SECONDS_BETWEEN_LOOKS
        return self._front

    def _updates(self, going: Mapping[int, Started], seconds: float) -> dict[str, Update]:
        """By job id, when they are due."""
        if (now := time.monotonic()) < self._next_update or not self._descent.step:
            return {}
        updates = {
            one.job.id: Update(self._began, self._points(at, one), self._saved(at, one, self._first_unsaved, seconds))
            for at, one in going.items()
        }
        self._is_long = True
        self._first_unsaved = self._first_unshown = self._descent.step + 1
        pause = min(WORK_PER_SAVING * (time.monotonic() - now), MOST_SECONDS_BETWEEN_UPDATES)
        self._next_update = time.monotonic() + max(pause, SECONDS_BETWEEN_UPDATES)
        return updates

    def _saved(self, place: int, one: Started, first: int, seconds: float) -> Parts:
        if self._can_save:
            try:
                if self._randomness != _global_randomness(one.job.plugins):
                    raise NotPlainError("a global random generator")
                return one.saved(self._descent, place, first, self._origin, seconds)
            except NotPlainError as error:
                self._can_save = False
                plugins = " and ".join(part.plugin.target for part in one.job.parts if part.plugin)
                self._notes.append(
                    f"The state of {plugins} cannot be saved, since it includes {error}. "
                    "If interrupted, its runs start again from the beginning."
                )
        return {}

    def _points(self, place: int, one: Started) -> dict[str, dict[int, float]]:
        first, last, curves = self._first_unshown, self._descent.step, self._descent.logbook.curves
        self._descent.logbook.fill_gaps(place, first, last)
        stride = max((last - first) // POINTS_AN_UPDATE + 1, last // POINTS_A_CURVE)
        sampled = SAMPLED_STEPS[slice(*SAMPLED_STEPS.searchsorted([first, last + 1]))]
        steps = np.union1d(np.arange(last, first - 1, -stride), sampled)
        names = "loss", "gap", "grad_norm", *one.run.problem.held_out_losses
        values = {name: getattr(curves, name)[steps, place] for name in names}
        values["loss"] += one.run.problem.offset
        known = {name: curve for name, curve in values.items() if np.isfinite(curve).all()}
        return {name: dict(zip(steps.tolist(), curve.tolist(), strict=True)) for name, curve in known.items()}


def _global_randomness(plugins: Sequence[Plugin]) -> bytes:
    """A plug-in that draws from `np.random` or `random` has a state that is not its own."""
    if not plugins:
        return b""
    # Dask's workers draw from `random` themselves.
    imports_random = any("random" in plugin.imported for plugin in plugins)
    return packed((np.random.get_state(), imports_random and random.getstate()))
