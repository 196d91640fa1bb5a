"""gdsweep: gradient descent sweeps from Hydra configs into MLflow. docs/python.md describes this API."""

from typing import TYPE_CHECKING, Any

from pipeline.support.errors import GdsweepError

if TYPE_CHECKING:
    from pipeline.api.public import Study, copy, delete, experiments, figures, load, predict, rerun, run, vary

__all__ = [
    "GdsweepError",
    "Study",
    "copy",
    "delete",
    "experiments",
    "figures",
    "load",
    "predict",
    "rerun",
    "run",
    "vary",
]


def __getattr__(name: str) -> Any:
    """The API is imported when first used, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(name)
    from pipeline.api import public

    return getattr(public, name)
