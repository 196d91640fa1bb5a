"""The jobs of cross-validation: one for each fold, and the refit of the setting that they chose."""

from dataclasses import replace

from pipeline.data.base import REFIT
from pipeline.jobs.job import Job


def each_fold(job: Job) -> list[Job]:
    """A job for each fold; or the job itself, where it has no folds or names one."""
    if job.data.folds is None or job.data.fold is not None:
        return [job]
    return [_on(job, fold) for fold in range(job.data.folds)]


def refit_of(job: Job, best_step: int | None) -> Job:
    """A fold's job on all the training rows. `best_step` stands in for the validation rows that `stop=early` lacks."""
    stop = replace(job.stop, best_step=best_step) if job.stop.keeps_best else job.stop  # type: ignore[call-arg]
    return _on(replace(job, stop=stop), REFIT)


def _on(job: Job, fold: int | str) -> Job:
    words = [word for word in job.name.split(" ") if word != f"fold={job.data.fold}"]
    return replace(job, data=replace(job.data, fold=fold), name=" ".join([*words, f"fold={fold}"]), id="")
