"""A ranking in words and cells, the same in the terminal and on the page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pipeline.report.ranking import HELD_OUT, STATUSES, Ranking
from pipeline.report.settings import label, setting_text
from pipeline.support.words import counted, short_names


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
    if not (ranking.runs["penalty"] < 2).any():
        return f"No run got anywhere: {tally(list(ranking.runs['status']))}."
    if ranking.problems == 1:
        return _fastest(ranking)
    return _best_scored(ranking, ranking.score) if ranking.score else _unranked(ranking)


def _fastest(ranking: Ranking) -> str:
    table = ranking.table
    best = table.iloc[0]
    name, measure = (
        ranking.label(best),
        f"loss {best['loss']:.5g}" if pd.isna(best["gap"]) else f"gap {best['gap']:.2g}",
    )
    if not table["converged"].any():
        return f"No run converged. The closest is {name}, with {measure}."
    if not best["converged"]:
        return f"No setting converged reliably. The safest is {name}, with {measure}."
    seeds = f" on {best['converged']} of {best['runs']} seeds" if best["runs"] > 1 else ""
    if pd.isna(best["gap"]):
        lower = " An unconverged run went lower." * bool(table["loss"].min() < best["loss"] * (1 - 1e-4))
        return f"{name} is best: it converged{seeds}, to {measure}. No optimum is known.{lower}"
    cost = "" if pd.isna(best["evals"]) else f", in {counted(best['evals'], 'gradient evaluation')}"
    if len(table) == 1:
        return f"{name} converged{seeds}{cost}."
    second = table.iloc[1]
    if second["penalty"] == best["penalty"] and second["evals"] == best["evals"]:
        return f"{name} is best, level with {ranking.label(second)}: it converged{seeds}{cost}."
    if best["runs"] > 1 and second["penalty"] == best["penalty"] and second["evals_low"] <= best["evals_high"]:
        cost += f", but its range over seeds overlaps that of {ranking.label(second)}"
    return f"{name} is best: it converged{seeds}{cost}."


def _best_scored(ranking: Ranking, score: str) -> str:
    leaders = ranking.table[ranking.table["rank"] == 1]
    best, second = leaders.iloc[0], leaders.iloc[1]
    sentence = f"{ranking.label(best)} has the best held-out score, {score} {best[score]:.4g}"
    if ties := int((abs(leaders[score] - best[score]) < 5e-5).sum()) - 1:
        sentence += f", level with {ranking.label(second)}" + f" and {ties - 1} more" * (ties > 1)
    elif second["score_high"] >= best["score_low"]:
        sentence += f", but its range over seeds overlaps that of {ranking.label(second)}"
    return sentence + ("." if best["status"] == "converged" else f". Its status is {best['status']}.")


def _unranked(ranking: Ranking) -> str:
    sentence = f"These are {ranking.problems:,} different problems, so their losses are not ranked against each other."
    leaders = ranking.table[(ranking.table["rank"] == 1) & (ranking.table["penalty"] < 2)]
    if 0 < len(leaders) <= 4 and len(ranking.table) > ranking.problems:
        sentence += f" The best of each: {'; '.join(ranking.label(row) for _, row in leaders.iterrows())}."
    same_data = not any(key.startswith("data") for key in set(ranking.keys) - {"data.degree", "data.features"})
    unsplit = not ranking.runs["data.test_fraction"].any()
    return sentence + " Set data.test_fraction to compare them on held-out rows." * (same_data and unsplit)


def cells(ranking: Ranking, most: int, brief: bool = False) -> Cells:
    """Brief ones have no range of evals, and no gap or loss where there is a score."""
    table = ranking.table
    per_problem = max(most // ranking.problems, 1)
    shown = table if len(table) <= most else table[table["rank"] <= per_problem].head(most)
    scores = [name for name in HELD_OUT if table[name].notna().any()]
    measures = ["gap"] * bool(table["gap"].notna().any())
    measures += ["loss"] * bool((table["gap"].isna() & table["loss"].notna()).any())
    measures = [] if brief and scores else measures
    ranked, rows, previous = len(table) > ranking.problems, [], None
    for row in shown.to_dict("records"):
        results = [_status(row), _evals(row, brief)]
        results += [_number(row[name], ".1e" if name == "gap" else ".5g") for name in measures]
        results += [*(_number(row[name], ".4g") for name in scores), row["run_id"][:8]]
        settings = [setting_text(key, row[key]) for key in ranking.keys]
        opens = ranked and previous not in (None, row["problem"])
        rows.append(Row(str(row["rank"]) * ranked, label(row, ranking.keys), settings, row["status"], results, opens))
        previous = row["problem"]
    rest = table.drop(shown.index)
    omitted = f"{len(rest):,} more settings: {tally(list(rest['status']))}." if len(rest) else ""
    headers = ["status", "evals", *measures, *scores, "run"]
    return Cells(list(short_names(ranking.keys).values()), headers, rows, omitted, _legend(ranking, brief))


def troubles(ranking: Ranking, most: int) -> list[tuple[str, str, str]]:
    """Label, status and reason of settings that did not always converge, with each status among them."""
    bad = ranking.table[ranking.table["worst"] != "converged"]
    turns = bad.groupby("worst").cumcount().sort_values(kind="stable")
    chosen = bad[bad.index.isin(turns.index[:most])]
    return [(ranking.label(row), row["worst"], row["reason"]) for _, row in chosen.iterrows()]


def _legend(ranking: Ranking, brief: bool) -> str:
    levels = set(ranking.table["level"]) - {0}
    goal = "to converge"
    if levels:
        goal = f"to cut the gap to {f'1e-{min(levels)}' if len(levels) == 1 else 'a common share'} of that at theta = 0"
    seeds = "; medians over seeds" + ", with the range" * (not brief) if ranking.table["runs"].max() > 1 else ""
    return f"evals: gradient evaluations {goal}{seeds}."


def _status(row: dict[Any, Any]) -> str:
    if row["runs"] == 1:
        return str(row["status"])
    if row["converged"]:
        return f"converged {row['converged']}/{row['runs']}"
    return f"{row['status']} {row['agreeing']}/{row['runs']}"


def _evals(row: dict[Any, Any], brief: bool) -> str:
    if pd.isna(row["evals"]):
        return "-"
    spread = (
        "" if brief or row["evals_low"] == row["evals_high"] else f" ({row['evals_low']:.0f}-{row['evals_high']:.0f})"
    )
    return f"{row['evals']:.0f}{spread}"


def _number(value: float, form: str) -> str:
    return "-" if pd.isna(value) else format(value, form)
