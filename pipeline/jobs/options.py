"""The keys of a launch. They take one value, and are no part of any job."""

from dataclasses import dataclass

from pipeline.support.kinds import FLAG, Choice, ListOf, NamedTexts, Or, Text
from pipeline.support.parts import Part, key

SERIES = ("loss", "gap", "grad_norm", "theta")
MAX_NOTE = 1000


@dataclass(frozen=True)
class Tracking(Part):
    group = "tracking"

    uri: str | None = key(
        Or(Text("a .db file, a folder or a URI", True), None),
        "The store; null is MLFLOW_TRACKING_URI, else runs/mlflow.db",
    )
    experiment: str | None = key(
        Or(Text("a name"), None),
        "The experiment that the runs go into; null is MLFLOW_EXPERIMENT_NAME, else the preset's or the data's name",
    )
    series: tuple[str, ...] = key(
        ListOf(Choice(SERIES), f"a list from {', '.join(SERIES)}, such as [loss,gap]", may_be_empty=True),
        "What is logged to MLflow at every step",
    )
    keep_data: bool = key(FLAG, "Whether a table's fitted columns and plug-ins' source are copied into the store")
    artifacts: str | None = key(
        Or(Text("a folder or URI", True), None), "Where a new experiment of a shared store keeps its files"
    )
    tags: tuple[tuple[str, str], ...] = key(NamedTexts(), "Your own tags for the runs, as in +tracking.tags.owner=lab")
    note: str | None = key(
        Or(Text(f"text of at most {MAX_NOTE:,} characters", True, MAX_NOTE), None), "A note to show on each run"
    )


@dataclass(frozen=True)
class Cluster(Part):
    group = "cluster"

    address: str | None = key(
        Or(Text("local, or a Dask scheduler's address", True), None),
        "Where the jobs are computed; null is this process",
    )


@dataclass(frozen=True)
class Switches(Part):
    group = ""

    force: bool = key(FLAG, "Computes stored jobs again, and marks the runs that they replace as deleted")
    dry_run: bool = key(FLAG, "Lists the jobs and their expected size, and writes nothing")


LAUNCH_PARTS = (Tracking, Cluster, Switches)
