"""The text at the top of a run's page in MLflow."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pipeline.record.record import DataFacts, Record
from pipeline.support import markdown
from pipeline.support.baselines import score_lines, warnings_on
from pipeline.support.words import counted
from pipeline.tracking.keys import clipped

MAX_THETA_ROWS, MAX_SHOWN_NAME, MAX_REASON, MAX_COMMAND = 20, 40, 600, 1500
ID_DIGITS = 12
_RUN = re.compile(rf"gdsweep run\b(?: tracking\.uri={markdown.SHELL_WORD})?")
_RERUN = re.compile(rf"gdsweep rerun ([0-9a-f]{{{ID_DIGITS}}})(?: --uri {markdown.SHELL_WORD})?")
_ELSEWHERE = "(In the store that this run was copied from.)\n\n"


@dataclass(frozen=True)
class Commands:
    """What the runs of one launch say of it. No secret is in them."""

    arguments: str  # of `gdsweep run`, or of the `gdsweep rerun` that varied a run
    store: str  # as a word of a command line; empty for the default one
    stood_in: bool  # data.path stood for a stored table, or for data that was handed over in Python

    @property
    def run(self) -> str:
        return f"gdsweep run tracking.uri={self.store}" if self.store else "gdsweep run"

    def rerun(self, run_id: str) -> str:
        return f"gdsweep rerun {run_id[:ID_DIGITS]}" + (f" --uri {self.store}" if self.store else "")


def description_of(record: Record, commands: Commands) -> Callable[[str], str]:
    """A function that makes the text from the run's id, which only the store knows."""
    result = record.result
    parts = [f"**{result.status}**: {markdown.prose(clipped(result.reason, MAX_REASON))}"]
    if warnings := warnings_on(result.metrics, result.history.arrays()):  # in the first line, which MLflow shows
        parts[0] += f". **{markdown.prose(' '.join(warnings))}**"
    if scores := score_lines(result.metrics):
        parts.append("\n".join(f"- {markdown.prose(line)}" for line in scores))
    if record.data:
        parts.append(f"Data: {markdown.prose(_shape(record.data))}")
    if result.theta:
        parts.append(_theta(result.theta, result.optimum))
    parts.append(_made_by(record.parent, commands))
    text = clipped("\n\n".join(parts))  # escapes could take it past what a tag holds
    if result.status == "failed":
        return lambda run_id: f"{text}\n\nThe same command tries it again."

    return lambda run_id: f"{text}\n\nTo compute it again and check it:\n\n{markdown.command(commands.rerun(run_id))}"


def live_description(parent: str | None, commands: Commands) -> str:
    text = "**No result yet.** If this run is interrupted, the same command takes it up again."
    return f"{text}\n\n{_made_by(parent, commands)}"


def _made_by(parent: str | None, commands: Commands) -> str:
    command = f"{commands.rerun(parent) if parent else commands.run} {commands.arguments}"
    words = "Made in Python, on data in memory, as if by:" if commands.stood_in and not parent else "Made by:"
    return f"{words}\n\n{markdown.command(clipped(command.strip(), MAX_COMMAND))}"


def relocated(description: str, commands: Commands, new_ids: Mapping[str, str]) -> str:
    """The description for a copy of its run, with the other store and the ids there. What a user added stays."""

    def moved(line: str) -> str:
        if launch := _RUN.match(line):
            return markdown.command(commands.run + line[launch.end() :])
        if not (rerun := _RERUN.match(line)):
            return markdown.command(line)
        for old, new in new_ids.items():
            if old.startswith(rerun[1]):
                return markdown.command(commands.rerun(new) + line[rerun.end() :])
        return f"{_ELSEWHERE}{markdown.command(line)}"

    return markdown.commands_replaced(description.replace(_ELSEWHERE, ""), "gdsweep", moved)


def _shape(data: DataFacts) -> str:
    shape = (
        f"{clipped(data.name, MAX_SHOWN_NAME)}, {counted(data.rows, 'row')} of {counted(len(data.features), 'feature')}"
    )
    classes = f", with {len(data.classes)} classes" if data.classes else ""
    return f"{shape}. The target is {clipped(data.target, MAX_SHOWN_NAME)}{classes}."


def _theta(theta: dict[str, float], optimum: Sequence[float] | None) -> str:
    columns = {"theta": theta.values(), "optimum": optimum} if optimum else {"theta": theta.values()}
    rows = [["", *columns]]
    for _, name, *values in zip(range(MAX_THETA_ROWS), theta, *columns.values(), strict=False):
        rows.append([clipped(name, MAX_SHOWN_NAME), *(f"{value: .10g}" for value in values)])
    rest = len(theta) - MAX_THETA_ROWS
    return markdown.table(rows) + (f"\n\n{rest:,} more are in result.json, among the artifacts." if rest > 0 else "")
