"""Batches under one of Hydra's launchers. Each of its jobs is one batch, and a shared folder carries both ways."""

import copy
import itertools
import os
import pickle
import tempfile
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from pipeline.engine.batches import Batch
from pipeline.engine.progress import Gathering, Progress
from pipeline.engine.solve import Executor, Solver
from pipeline.jobs.app import hydra_app
from pipeline.jobs.overrides import literal
from pipeline.jobs.plan import Plan
from pipeline.support.errors import GdsweepError
from pipeline.support.quiet import environment_defaults
from pipeline.support.threads import DaemonThreads, ctrl_c_held

MOST_AT_ONCE = 64
SECONDS_BETWEEN_LOOKS, SECONDS_TO_END = 0.5, 5


@contextmanager
def launcher_executor(plan: Plan) -> Iterator[Executor]:
    settings, outputs = plan.config.hydra.launcher, Path(plan.config.hydra.sweep.dir).absolute()
    workers = settings.get("array_parallelism") or max(settings.get("n_jobs", 0), 0) or os.cpu_count() or 1
    outputs.mkdir(parents=True, exist_ok=True)
    try:
        # A pipeline.py in the working directory must not stand in for this package in the launcher's processes.
        with (
            environment_defaults(PYTHONSAFEPATH="1"),
            hydra_app() as blank,
            tempfile.TemporaryDirectory(dir=outputs, ignore_cleanup_errors=True) as name,
        ):
            context, folder = HydraContext(blank.config_loader, plan.context.callbacks), Path(name)
            launcher = Plugins.instance().instantiate_launcher(
                context, partial(_job, folder), _bare(plan.config, outputs)
            )
            yield Executor(partial(_run, launcher, folder, min(4 * workers, MOST_AT_ONCE)), min(workers, MOST_AT_ONCE))
    finally:
        for empty in (*outputs.glob("*/"), outputs):
            with suppress(OSError):
                empty.rmdir()


def _bare(config: DictConfig, outputs: Path) -> DictConfig:
    """Launchers write their config to disk, so they get Hydra's part alone: the rest may hold a password."""
    bare = copy.deepcopy(OmegaConf.masked_copy(config, "hydra"))
    bare.hydra.overrides.task, bare.hydra.job.override_dirname = [], ""
    bare.hydra.job.config_name, bare.hydra.sweeper.params = "config", {}
    bare.hydra.hydra_logging, bare.hydra.sweep.dir = {"root": None}, str(outputs)
    quiet = ["hydra.output_subdir=null", "hydra/job_logging=none"]
    bare.hydra.overrides.hydra = [f"hydra.sweep.dir={literal(str(outputs))}", *quiet]
    return bare


def _run(launcher: Launcher, folder: Path, at_once: int, batches: Iterable[Batch]) -> Generator[Progress, None, None]:
    waiting, first, gathered = iter(batches), 0, Gathering()
    while files := [
        _send(batch, folder / f"{at}.batch") for at, batch in enumerate(itertools.islice(waiting, at_once), first)
    ]:
        with ctrl_c_held():
            wave = DaemonThreads(1).submit(
                lambda count, at: [job.return_value for job in launcher.launch([[]] * count, at)], len(files), first
            )
        try:
            ended = False
            while not ended:
                ended = bool(wait([wave], SECONDS_BETWEEN_LOOKS).done)
                yield gathered(None, Progress([]))
                for file in sorted(folder.glob("*.progress")):
                    yield gathered(file.stem.partition("-")[0], pickle.loads(file.read_bytes()))
                    file.unlink()
        finally:
            for file in files:
                file.unlink()  # which tells its job to stop, wherever it runs
            wait([wave], SECONDS_TO_END)
        if error := wave.exception():
            raise GdsweepError(f"The launcher failed: {' '.join(str(error).split())}")
        first += len(files)


def _job(folder: Path, config: Any) -> None:
    order = folder / f"{HydraConfig.get().job.num}.batch"
    unsent, numbers = Progress([]), itertools.count()
    with suppress(FileNotFoundError):  # the launch was stopped
        looked = time.monotonic()
        for progress in itertools.chain(Solver().solve(pickle.loads(order.read_bytes())), [None]):
            unsent = unsent.then(progress or Progress([]))
            if progress is None or time.monotonic() - looked > SECONDS_BETWEEN_LOOKS:
                order.stat()
                _send(unsent, folder / f"{order.stem}-{next(numbers):09}.progress")
                unsent, looked = Progress([]), time.monotonic()


def _send(content: Any, file: Path) -> Path:
    unfinished = file.with_suffix(".partial")
    unfinished.write_bytes(pickle.dumps(content))
    return unfinished.replace(file)
