"""Batches under one of Hydra's launchers: each of its jobs is one batch."""

import copy
import itertools
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import OmegaConf

from pipeline.compute.batches import Batch
from pipeline.compute.executors import Executor
from pipeline.compute.fit import Builder
from pipeline.compute.solve import Progress, Solved, solve_whole
from pipeline.errors import GdsweepError
from pipeline.jobs.app import hydra_app
from pipeline.jobs.overrides import literal
from pipeline.jobs.plan import Plan
from pipeline.quiet import environment_defaults

MOST_AT_ONCE = 64  # a launcher returns a whole wave's results together


@contextmanager
def launcher_executor(plan: Plan) -> Iterator[Executor]:
    settings = plan.config.hydra.launcher
    workers = settings.get("array_parallelism") or max(settings.get("n_jobs", 0), 0) or os.cpu_count() or 1
    # A pipeline.py in the working directory must not stand in for this package in the launcher's processes.
    with environment_defaults(PYTHONSAFEPATH="1"):
        yield Executor(partial(_run, plan, min(2 * workers, MOST_AT_ONCE)), min(workers, MOST_AT_ONCE))


def _run(plan: Plan, wave: int, batches: Iterable[Batch]) -> Iterator[Progress]:
    # Launchers write their config to disk, so they get Hydra's part alone: the rest may hold a password.
    config = copy.deepcopy(OmegaConf.masked_copy(plan.config, "hydra"))
    config.hydra.overrides.task, config.hydra.job.override_dirname = [], ""
    config.hydra.job.config_name, config.hydra.sweeper.params = "config", {}
    config.hydra.hydra_logging = {"root": None}
    outputs = Path(plan.config.hydra.sweep.dir).absolute()
    quiet = ["hydra.output_subdir=null", "hydra/job_logging=none"]
    config.hydra.overrides.hydra = [f"hydra.sweep.dir={literal(str(outputs))}", *quiet]
    outputs.mkdir(parents=True, exist_ok=True)
    waiting, launched = iter(batches), 0
    with hydra_app() as blank, tempfile.TemporaryDirectory(dir=outputs) as folder:
        context = HydraContext(blank.config_loader, plan.context.callbacks)
        launcher = Plugins.instance().instantiate_launcher(context, partial(_job, Path(folder)), config)
        while count := _hand_over(itertools.islice(waiting, wave), Path(folder), launched):
            try:
                for job in launcher.launch([[]] * count, launched):
                    _ = job.return_value  # raises what the job raised
            except Exception as error:
                raise GdsweepError(f"The launcher failed: {' '.join(str(error).split())}") from None
            for number in range(launched, launched + count):
                yield Progress(_collect(Path(folder, f"{number}.results")))
            launched += count
    for empty in (*outputs.glob("*/"), outputs):
        with suppress(OSError):
            empty.rmdir()


def _hand_over(batches: Iterable[Batch], folder: Path, first: int) -> int:
    return sum(
        bool((folder / f"{at}.batch").write_bytes(pickle.dumps(batch))) for at, batch in enumerate(batches, first)
    )


def _job(folder: Path, config: Any) -> None:
    file = folder / f"{HydraConfig.get().job.num}.batch"
    solved: list[Solved] = solve_whole(pickle.loads(file.read_bytes()), Builder())
    file.with_suffix(".results").write_bytes(pickle.dumps(solved))


def _collect(file: Path) -> list[Solved]:
    solved = pickle.loads(file.read_bytes())
    file.unlink()
    file.with_suffix(".batch").unlink()
    return solved
