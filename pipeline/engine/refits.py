"""Which settings of a launch are fitted again on all the training rows."""

from collections.abc import Mapping, Sequence

from pipeline.jobs.folds import refit_of
from pipeline.jobs.job import Job
from pipeline.report.ranking import rank_with_rivals
from pipeline.report.refits import typical_best_step, validated_winners
from pipeline.report.settings import REPEATS
from pipeline.tracking.store import StoredRun


def refits(
    jobs: Mapping[str, Job], runs: Sequence[StoredRun], earlier: Sequence[StoredRun], sought: str | None
) -> list[Job]:
    """A job for each winner that is among these, by job id. One that an earlier run beats never meets the test rows."""
    ranking, found = rank_with_rivals(runs, earlier, sought), []
    for setting in validated_winners(ranking).index:
        folds = ranking.runs[ranking.runs["setting"] == setting]
        # The first seeds, not the luckiest.
        ids = folds.sort_values([key for key in REPEATS if key in folds])["job_id"]
        if own := [jobs[id] for id in ids if id in jobs]:
            found.append(refit_of(own[0], typical_best_step(folds)))
    return found
