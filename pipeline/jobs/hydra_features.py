"""What Hydra offers around its own jobs. Ours run together in batches, so what needs one job at a time is refused."""

from collections.abc import Collection
from typing import Any

from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from pipeline.support.errors import GdsweepError

_NO_FOLDER = "jobs have no folders of their own. Their files go into the store, which tracking.uri names"
_WITHOUT_EFFECT = {
    "run.dir": _NO_FOLDER,
    "output_subdir": _NO_FOLDER,
    "job.chdir": _NO_FOLDER,
    "verbose": "gdsweep sets up no logging",
}
_OF_ONE_JOB = ("job.num", "job.id", "job.override_dirname", "runtime.output_dir", "sweep.subdir", "run.dir")


def refuse_ignored(config: DictConfig, context: HydraContext) -> None:
    """Refuse each setting and callback that would have no effect."""
    for key, reason in _WITHOUT_EFFECT.items():
        section, _, name = f"hydra.{key}".rpartition(".")
        node = OmegaConf.select(config, section)
        if OmegaConf.is_interpolation(node, name) or node[name]:
            raise GdsweepError(f"hydra.{key} would have no effect: {reason}. Leave it out.")
    if config.hydra.job.env_set and config.hydra.runtime.choices["hydra/launcher"] == "basic":
        raise GdsweepError("hydra.job.env_set needs a hydra/launcher. Without one, set the variables in your shell.")
    for name, callback in zip(config.hydra.callbacks or (), context.callbacks.callbacks, strict=True):
        for hook in ("on_job_start", "on_job_end", "on_run_start", "on_run_end"):
            # A callback for both of Hydra's modes loses nothing: a launch is always a multirun.
            has_twin = hook.startswith("on_run") and _defines(callback, hook.replace("_run", "_multirun"))
            if _defines(callback, hook) and not has_twin:
                raise GdsweepError(
                    f"hydra.callbacks.{name} has {hook}(), which would not be called for each job or run, as jobs "
                    "run together. Use on_multirun_start() and on_multirun_end()."
                )


def hydra_value(config: DictConfig, swept: Collection[str], path: str) -> Any:
    """What ${hydra:PATH} stands for, where all jobs of a launch share it."""
    if path in (*_OF_ONE_JOB, *(f"runtime.choices.{key}" for key in swept)):
        raise GdsweepError(f"${{hydra:{path}}} belongs to one job. Use the job's own keys, as in ${{optimizer.name}}.")
    if (value := OmegaConf.select(config.hydra, path, default=...)) is ...:
        raise GdsweepError(f"${{hydra:{path}}} names nothing. See gdsweep run --cfg hydra.")
    return value


def _defines(callback: object, hook: str) -> bool:
    inherited = getattr(Callback, hook)
    return getattr(type(callback), hook, inherited) is not inherited
