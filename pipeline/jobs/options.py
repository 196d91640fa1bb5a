"""The keys of a launch. They take one value, and are no part of any job."""

from dataclasses import dataclass

from pipeline.support.kinds import FLAG, Choice, ListOf, NamedTexts, Or, Text
from pipeline.support.parts import Part, key

SERIES = ("loss", "gap", "grad_norm", "theta")
MAX_NOTE = 1000


@dataclass(frozen=True)
class Tracking(Part):
    group = "tracking"

    uri: str | None = key(Or(Text("a URI", True), None), "The store")
    experiment: str | None = key(Or(Text("a name"), None), "The experiment that the runs go into")
    series: tuple[str, ...] = key(
        ListOf(Choice(SERIES), f"a list from {', '.join(SERIES)}, such as [loss,gap]", may_be_empty=True),
        "What is logged at every step",
    )
    keep_data: bool = key(FLAG, "Copy the fitted columns of a table, and plug-ins' source, into the store")
    artifacts: str | None = key(Or(Text("a folder or URI", True), None), "Where a shared store keeps files")
    tags: tuple[tuple[str, str], ...] = key(NamedTexts(), "Your own tags for the runs, as in +tracking.tags.owner=lab")
    note: str | None = key(
        Or(Text(f"text of at most {MAX_NOTE:,} characters", True, MAX_NOTE), None), "Shown on each run"
    )


@dataclass(frozen=True)
class Cluster(Part):
    group = "cluster"

    address: str | None = key(Or(Text("local, or a Dask scheduler's address", True), None), "Where batches run")


@dataclass(frozen=True)
class Switches(Part):
    group = ""

    force: bool = key(FLAG, "Compute stored jobs again, and mark the runs that they replace as deleted")
    dry_run: bool = key(FLAG, "List the jobs and their size, and write nothing")


LAUNCH_PARTS = (Tracking, Cluster, Switches)
