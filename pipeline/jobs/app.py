"""The Hydra app, set up so that it can run inside another program's Hydra."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import InstantiationException
from omegaconf.basecontainer import BaseContainer

from pipeline.jobs.folder import PACKAGED, ConfigFolder
from pipeline.jobs.loader import Loader
from pipeline.jobs.overrides import in_hydras_grammar
from pipeline.support.errors import GdsweepError

if TYPE_CHECKING:
    from pipeline.jobs.plan import Plan

T = TypeVar("T")


def launch(
    task: Callable[["Plan"], T],
    overrides: Sequence[str],
    config_dir: str | Path | None = None,
    config_name: str | None = None,
) -> T:
    """Run Hydra's multirun, whose sweeper calls the task once with the whole plan."""
    if any(override.startswith(("hydra/sweeper", "hydra.sweeper._")) for override in overrides):
        raise GdsweepError("gdsweep has its own sweeper. Choose search=grid, zip, random or tpe instead.")
    lines = [in_hydras_grammar(override) for override in overrides]
    options = {"--config-dir": config_dir, "--config-name": config_name}

    def with_arguments(plan: "Plan") -> T:
        plan.arguments = [*overrides, *(f"{flag}={value}" for flag, value in options.items() if value)]
        return task(plan)

    with hydra_app(config_dir) as hydra:
        try:
            return hydra.multirun(config_name or "config", with_arguments, lines, with_log_configuration=False)
        except InstantiationException as error:  # of a callback or a launcher
            raise GdsweepError(" ".join(str(error).split())) from None
        except SystemExit as error:
            raise GdsweepError(f"A callback or plug-in ended the launch with sys.exit({error.code!r}).") from None


@contextmanager
def hydra_app(config_dir: str | Path | None = None) -> Iterator[Hydra]:
    search_path = create_config_search_path(f"gdsweep://{PACKAGED}")
    if config_dir is not None:
        folder = Path(config_dir).expanduser().absolute()
        if not folder.is_dir():
            raise GdsweepError(f"--config-dir {config_dir} is not a folder.")
        # Before ours, where Hydra would put it after: a user's file wins over ours of the same name.
        search_path.prepend("command-line", f"gdsweep://{folder}", SearchPathQuery(provider="main"))
    SourcesRegistry.instance().register(ConfigFolder)
    with _own_globals():
        version.setbase("1.3")
        yield Hydra("gdsweep", Loader(search_path))


@contextmanager
def _own_globals() -> Iterator[None]:
    kinds: tuple[type, ...] = (HydraConfig, JobRuntime, version.VersionBase)
    callers = {kind: Singleton._instances.pop(kind) for kind in kinds if kind in Singleton._instances}
    resolvers = dict(BaseContainer._resolvers)
    try:
        yield
    finally:
        for kind in kinds:
            Singleton._instances.pop(kind, None)
        Singleton._instances.update(callers)
        BaseContainer._resolvers = resolvers
