"""MLflow's UI, opened on an experiment's comparison."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pipeline.engine.lookup import counted_runs, experiment_runs, find_experiment
from pipeline.engine.view import renew, renew_if_outdated
from pipeline.report.view import ALL_RUNS, COMPARISON, RUNNING, link
from pipeline.support.errors import GdsweepError
from pipeline.support.observer import Observer
from pipeline.tracking.address import Address, Uri
from pipeline.tracking.database import checked_uri
from pipeline.tracking.opening import open_store
from pipeline.tracking.presence import Presence
from pipeline.tracking.server import HOST, is_served, serve

Server = Literal["new", "running", "team"]  # one that is started now, that of another `gdsweep ui`, or the store itself


@dataclass(frozen=True)
class Links:
    comparison: str
    all_runs: str
    running: str  # empty where no run is
    server: Server
    warning: str


def serve_ui(name: str | None, uri: Uri, port: int, show: Callable[[Links], None]) -> None:
    """Renew the experiment's view and `show` its links. Where no server has the store yet, serve it until Ctrl-C."""
    address, warning = Address.of(uri), ""
    with open_store(address) as store:
        checked_uri(address)  # before anything is written to a store that MLflow may not open
        experiment = find_experiment(store, address, name)
        with suppress(GdsweepError):  # the store may be read-only
            Presence(address).mark_abandoned(store)
        live = store.live.find([experiment])
        runs = (counted_runs if live else experiment_runs)(store, experiment, Observer())
        try:
            if runs:
                renew(store, experiment, runs)
        except GdsweepError as error:
            warning = f"The view stays as the last launch left it. {error}"

    def show_at(base: str, server: Server) -> None:
        to = partial(link, base, experiment, kept=server != "team")
        running = to(RUNNING) if any(run.state == "RUNNING" for run in live) else ""
        show(Links(to(COMPARISON), to(ALL_RUNS), running, server, warning))

    if address.uri.startswith("http"):
        show_at(address.public, "team")
    elif is_served(address, port):
        show_at(f"http://{HOST}:{port}", "running")
    else:
        with suppress(KeyboardInterrupt):
            serve(address, port, partial(_experiment_tags, address), partial(show_at, f"http://{HOST}:{port}", "new"))


def _experiment_tags(address: Address, opened: str | None) -> dict[str, Mapping[str, str]]:
    """A page of runs first gets its view renewed, since runs may have come or gone."""
    with open_store(address) as store:
        for experiment in store.experiments():
            if experiment.id == opened:
                with suppress(GdsweepError):  # a read-only store keeps the view that it has
                    renew_if_outdated(store, experiment)
        return {experiment.id: experiment.tags for experiment in store.experiments()}
