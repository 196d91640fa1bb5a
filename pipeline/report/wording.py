"""A ranking in words and cells, the same in the terminal and on the page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pipeline.report.ranking import HELD_OUT, STATUSES, Ranking
from pipeline.report.settings import label, short_names, value_text
from pipeline.words import counted


@dataclass(frozen=True)
class Cells:
    setting_headers: list[str]
    result_headers: list[str]
    rows: list["Row"]
    omitted: str
    legend: str


@dataclass(frozen=True)
class Row:
    rank: str
    label: str
    settings: list[str]
    status: str
    results: list[str]  # the first is the status with its share
    opens_problem: bool


def tally(statuses: Sequence[str]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])


def winner(ranking: Ranking) -> str:
    best, problems = ranking.table.iloc[0], ranking.problems
    name = ranking.label(best)
    if problems > 1 and not (ranking.score and pd.notna(best[ranking.score])):
        sentence = f"These are {problems:,} different problems, so their losses are not ranked against each other."
        leaders = ranking.table[(ranking.table["rank"] == 1) & (ranking.table["penalty"] < 2)]
        if 0 < len(leaders) <= 4 and len(ranking.table) > problems:
            sentence += f" The best of each: {'; '.join(ranking.label(row) for _, row in leaders.iterrows())}."
        same_data = not any(key.startswith("data") for key in set(ranking.keys) - {"data.degree", "data.features"})
        unscored = ranking.runs[list(HELD_OUT)].isna().all(axis=None)
        return sentence + " Set data.test_fraction to compare them on held-out rows." * bool(same_data and unscored)
    if problems > 1 and ranking.score:
        caveat = "" if best["status"] == "converged" else f", although its status is {best['status']}"
        return f"{name} has the best held-out score: {ranking.score} {best[ranking.score]:.4g}{caveat}."
    if best["worst"] in ("diverged", "failed") and not (ranking.runs["penalty"] < 2).any():
        return f"No run got anywhere: {tally(list(ranking.runs['status']))}."
    measure = f"loss {best['loss']:.5g}" if pd.isna(best["gap"]) else f"gap {best['gap']:.2g}"
    if not best["converged"]:
        return f"No run converged. The closest is {name}, with {measure}."
    seeds = f" on {best['converged']} of {best['runs']} seeds" if best["runs"] > 1 else ""
    if pd.isna(best["gap"]):
        return f"{name} is best: it converged{seeds} to the lowest {measure}. No optimum is known."
    cost = "" if pd.isna(best["evals"]) else f", in {counted(best['evals'], 'gradient evaluation')}"
    if len(ranking.table) == 1:
        return f"{name} converged{seeds}{cost}."
    second = ranking.table.iloc[1]
    if second["penalty"] == best["penalty"] and second["evals"] == best["evals"]:
        return f"{name} is best, level with {ranking.label(second)}: it converged{seeds}{cost}."
    if best["runs"] > 1 and second["penalty"] == best["penalty"] and second["evals_low"] <= best["evals_high"]:
        cost += f", but its range over seeds overlaps that of {ranking.label(second)}"
    return f"{name} is best: it converged{seeds}{cost}."


def cells(ranking: Ranking, most: int) -> Cells:
    table = ranking.table
    per_problem = max(most // ranking.problems, 1)
    shown = table if len(table) <= most else table[table["rank"] <= per_problem].head(most)
    scores = [name for name in HELD_OUT if table[name].notna().any()]
    measures = ["gap"] * bool(table["gap"].notna().any())
    measures += ["loss"] * bool((table["gap"].isna() & table["loss"].notna()).any())
    ranked, rows, previous = len(table) > ranking.problems, [], None
    for row in shown.to_dict("records"):
        results = [_status(row), _evals(row)]
        results += [_number(row[name], ".1e" if name == "gap" else ".5g") for name in measures]
        results += [*(_number(row[name], ".4g") for name in scores), row["run_id"][:8]]
        settings = [value_text(row[key]) for key in ranking.keys]
        opens = ranked and previous not in (None, row["problem"])
        rows.append(Row(str(row["rank"]) * ranked, label(row, ranking.keys), settings, row["status"], results, opens))
        previous = row["problem"]
    rest = table.drop(shown.index)
    omitted = f"{len(rest):,} more settings: {tally(list(rest['status']))}." if len(rest) else ""
    headers = ["status", "evals", *measures, *scores, "run"]
    return Cells(list(short_names(ranking.keys).values()), headers, rows, omitted, _legend(ranking))


def troubles(ranking: Ranking, most: int) -> list[tuple[str, str, str]]:
    """Label, status and reason of settings that did not always converge, with each status among them."""
    bad = ranking.table[ranking.table["worst"] != "converged"]
    turns = bad.groupby("worst").cumcount().sort_values(kind="stable")
    chosen = bad[bad.index.isin(turns.index[:most])]
    return [(ranking.label(row), row["worst"], row["reason"]) for _, row in chosen.iterrows()]


def _legend(ranking: Ranking) -> str:
    levels = set(ranking.table["level"]) - {0}
    goal = "to converge"
    if levels:
        goal = f"to cut the gap to {f'1e-{min(levels)}' if len(levels) == 1 else 'a common share'} of that at theta = 0"
    seeds = "; medians over seeds, with the range" if ranking.table["runs"].max() > 1 else ""
    return f"evals: gradient evaluations {goal}{seeds}."


def _status(row: dict[Any, Any]) -> str:
    if row["runs"] == 1:
        return str(row["status"])
    if row["converged"]:
        return f"converged {row['converged']}/{row['runs']}"
    return f"{row['status']} {row['agreeing']}/{row['runs']}"


def _evals(row: dict[Any, Any]) -> str:
    if pd.isna(row["evals"]):
        return "-"
    spread = f" ({_count(row['evals_low'])}-{_count(row['evals_high'])})" * bool(row["evals_low"] != row["evals_high"])
    return _count(row["evals"]) + spread


def _count(value: float) -> str:
    return f"{value:.0f}"


def _number(value: float, form: str) -> str:
    return "-" if pd.isna(value) else format(value, form)
