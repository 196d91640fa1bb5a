"""Keeping what MLflow shows of an experiment in step with its runs. Nothing written here is ever read for a result."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pipeline.engine.lookup import counted_runs, sought_in, with_sought
from pipeline.record.display import COLOUR_TAG, LOG_GAP, log_gap
from pipeline.report.view import EVALS, RANK_TAG, RUNS_CHARTED, view_tags
from pipeline.support.observer import Observer
from pipeline.tracking.store import (
    DESCRIPTION_TAG,
    GIVEN_TAG,
    NAME_TAG,
    UNCUT_TAG,
    WRITTEN_TAG,
    Edit,
    Experiment,
    Points,
    Store,
    StoredRun,
)

if TYPE_CHECKING:
    from pipeline.report.standing import Standing

RANKED_TAG = "gdsweep.ranked"  # on an experiment: a digest of the runs that its view is of
RUNS_RANKED_PER_JOB = 2  # beyond one page of runs, so that a launch costs in proportion to its own size
_OUTDATED = "Runs were added since this ranking. `gdsweep ui` renews it.\n\n"


def most_ranked_by_launch(jobs: int) -> int:
    """A launch of a few jobs leaves a larger experiment to `gdsweep ui`."""
    return RUNS_CHARTED + RUNS_RANKED_PER_JOB * jobs


def renew_after_launch(store: Store, experiment: Experiment, runs: Sequence[StoredRun], jobs: int) -> list[StoredRun]:
    """Takes all the experiment's runs, and gives them as they then are."""
    if _is_current(experiment, runs):
        return list(runs)
    if len(runs) == 1 and RANKED_TAG not in experiment.tags:  # nothing to rank, so no need of pandas
        store.tag_experiment(experiment, view_tags(runs))
    elif len(runs) <= most_ranked_by_launch(jobs):
        return renew(store, experiment, runs)
    else:
        mark_outdated(store, experiment)
    return list(runs)


def mark_outdated(store: Store, experiment: Experiment) -> None:
    if text := _our_description(store, experiment):
        store.tag_experiment(experiment, {DESCRIPTION_TAG: _signed(_OUTDATED + text.removeprefix(_OUTDATED))})


def renew_if_outdated(store: Store, experiment: Experiment) -> None:
    if (runs := counted_runs(store, experiment, Observer())) and not _is_current(experiment, runs):
        renew(store, experiment, runs)


def renew(store: Store, experiment: Experiment, runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Write the ranks, names and colours that have changed, the saved views and the description."""
    from pipeline.report.frames import runs_frame
    from pipeline.report.ranking import rank
    from pipeline.report.standing import description, differing_keys, standings

    ranking = rank(runs_frame(runs), sought=sought_in(experiment))
    wanted = standings(ranking)
    edits = [Edit(run, _changed_tags(run, wanted[run.id]), _points(store, run, wanted[run.id])) for run in runs]
    store.edit([edit for edit in edits if edit.tags or edit.points])
    runs = [edit.applied() for edit in edits]
    tags = view_tags(runs, differing_keys(ranking), ranking.measure)
    if _our_description(store, experiment) is not None:
        tags[DESCRIPTION_TAG] = _signed(description(ranking))
    tags[RANKED_TAG] = _digest_of(experiment, runs)  # last, so that an interrupted renewal is made again
    store.tag_experiment(experiment, {key: text for key, text in tags.items() if experiment.tags.get(key) != text})
    return runs


def forget_runs(store: Store, experiment: Experiment) -> None:
    """For one that has none left. It is no longer the last one written."""
    description = {DESCRIPTION_TAG: ""} if _our_description(store, experiment) else {}
    store.tag_experiment(experiment, {**description, RANKED_TAG: "", WRITTEN_TAG: "0"})
    with_sought(store, experiment, None)


def _changed_tags(run: StoredRun, standing: "Standing") -> dict[str, str]:
    """A name or colour that is not the one we gave is the user's, and stays."""
    unknown = f"|{run.tags.get(COLOUR_TAG, '')}"  # record format 1 does not say, so its names all stay
    name, _, colour = run.tags.get(GIVEN_TAG, unknown).rpartition("|")
    tags = {RANK_TAG: standing.rank}
    if run.name == name:
        tags[NAME_TAG] = name = standing.name or name
        tags[UNCUT_TAG] = standing.uncut_name if standing.uncut_name != name else ""
    if run.tags.get(COLOUR_TAG, colour) == colour:
        tags[COLOUR_TAG] = colour = standing.colour
    tags[GIVEN_TAG] = f"{name}|{colour}"
    return {key: value for key, value in tags.items() if run.tags.get(key, "") != value}


def _points(store: Store, run: StoredRun, standing: "Standing") -> Points:
    points: dict[str, Mapping[int, float]] = {}
    if standing.evals is not None and standing.evals != run.metrics.get(EVALS):
        points[EVALS] = {0: standing.evals}
    if "gap" in run.metrics and LOG_GAP not in run.metrics:  # its gap was added later, or by an earlier release
        points |= log_gap(store.series(run, "gap"))
    return points


def _is_current(experiment: Experiment, runs: Sequence[StoredRun]) -> bool:
    return experiment.tags.get(RANKED_TAG) == _digest_of(experiment, runs)


def _digest_of(experiment: Experiment, runs: Sequence[StoredRun]) -> str:
    ranked = " ".join(sorted(f"{run.id} {'gap' in run.metrics}" for run in runs))
    return _digest(ranked + (sought_in(experiment) or ""))


def _our_description(store: Store, experiment: Experiment) -> str | None:
    """As it is now, without its signature. None where the user has written or edited it."""
    tags = next(one.tags for one in store.experiments() if one.id == experiment.id)
    signed = tags.get(DESCRIPTION_TAG, "")
    text = signed.rpartition("\n\n")[0]
    return text if signed == _signed(text) or not signed.strip() else None


def _signed(text: str) -> str:
    return f"{text}\n\n<!-- gdsweep renews this description until you edit it. {_digest(text)} -->"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
