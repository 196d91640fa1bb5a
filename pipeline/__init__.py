"""gdsweep: gradient descent sweeps from Hydra configs into MLflow.

Start with `run`, which gives a `Study`. Bad input raises `GdsweepError`.

    >>> import pipeline as gd
    >>> gd.run("optimizer.lr=0.5,3").tally
    '1 converged, 1 diverged'
"""

from typing import TYPE_CHECKING, Any

from pipeline.support.errors import GdsweepError

if TYPE_CHECKING:
    from pipeline.api.public import Study, copy, delete, experiments, export, figures, load, predict, rerun, run, vary

__all__ = [
    "GdsweepError",
    "Study",
    "copy",
    "delete",
    "experiments",
    "export",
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


def __dir__() -> list[str]:
    """For `help` and for completion, which cannot see names that are imported late."""
    return __all__
