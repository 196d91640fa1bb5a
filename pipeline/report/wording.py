"""What a ranking says, in sentences that are the same in the terminal, on the page and in MLflow."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from pipeline.report.measures import cost_text
from pipeline.report.ordering import LEVEL_SCORES, SAME_LOSS, WITHIN_A_PROBLEM, lasting_score
from pipeline.report.overall import cost_ratios, overall_order
from pipeline.report.ranking import Ranking
from pipeline.report.refits import refit_notes
from pipeline.support.baselines import ROUNDING, baseline_name, baseline_words, no_better
from pipeline.support.metrics import HELD_OUT, TESTED, higher_is_better
from pipeline.support.statuses import ENDED_WELL, STATUSES
from pipeline.support.words import counted, listed

Row = Any  # of a ranking's table

MAX_NAMED = 4  # winners of different problems; more are left to the table
NOTABLE_SCORE = 0.01  # a smaller difference between a run's score and its optimum's is not worth a sentence


class Trouble(NamedTuple):
    """A setting that did not always end well, as its worst run tells it."""

    label: str
    status: str
    reason: str
    run_id: str

    def split(self) -> tuple[str, list[str]]:
        """Its reason up to the remedy, and the remedy's overrides."""
        found = re.fullmatch(r"(.*; try)((?: \S+=\S+)+)", self.reason)
        return (found[1], found[2].split()) if found else (self.reason, [])


def tally(statuses: Sequence[str]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])


def winner(ranking: Ranking) -> str:
    """Which setting is best, and what qualifies that."""
    ranked = ranking.complete
    notes = [*_baseline_notes(ranked), *_lacking_folds(ranking), *refit_notes(ranked), *_test_caveat(ranked)]
    return " ".join([_choice(ranked), *notes])


def _lacking_folds(ranking: Ranking) -> list[str]:
    if not (count := len(ranking.table) - len(ranking.complete.table)):
        return []
    return [f"That leaves out {counted(count, 'setting')} with folds still to run."]


def _baseline_notes(ranking: Ranking) -> list[str]:
    """What a constant scores, where a score names the one winner. Else, each winner that is no better than that."""
    winners: list[Row] = [row.dropna().to_dict() for _, row in ranking.winners.head(MAX_NAMED).iterrows()]
    score = ranking.measure
    if ranking.table["contest"].nunique() > 1 or not winners or baseline_name(score) not in winners[0]:
        return [note for row in winners if (note := no_better(row, row["label"]))]
    best, baseline = winners[0], winners[0][baseline_name(score)]
    if (best[score] - baseline) * (1 if higher_is_better(score) else -1) > ROUNDING:
        note = f"{baseline_words(score).capitalize()} scores {baseline:.4g}."
        return [note, *filter(None, [no_better(best)])]
    return [f"That is no better than {baseline_words(score)}, which scores {baseline:.4g}."]


def _test_caveat(ranking: Ranking) -> list[str]:
    deciding, rivals = ranking.by or ranking.score or "", ranking.table[ranking.table[list(TESTED)].notna().any(axis=1)]
    if not (deciding.startswith("test_") and rivals["contest"].duplicated().any()):
        return []
    return ["The test rows both chose and scored, which flatters the winner: data.folds=5 chooses without them."]


def _choice(ranking: Ranking) -> str:
    if ranking.winners.empty:
        lead = "No run got anywhere" if ranking.runs["wrecked"].all() else "No setting got through all its folds"
        return f"{lead}: {tally(ranking.statuses)}."
    if ranking.table["contest"].nunique() > 1 or (ranking.problems > 1 and ranking.by in WITHIN_A_PROBLEM):
        return _unranked(ranking)
    if ranking.by:
        return _best_by(ranking.table, ranking.by)
    if ranking.score:
        best = _best_validated(ranking) if ranking.table["folded"].iloc[0] else _best_scored(ranking)
        return " ".join([best, *_score_caveats(ranking)])
    return _fastest(ranking)


def winner_within(part: Ranking, whole: Ranking) -> str:
    """The winner of a launch. It is not called best where the rest of its experiment holds a better one."""
    settings = whole.runs.loc[whole.runs["run_id"].isin(part.winners["run_id"]), "setting"]
    rivals = whole.complete.table
    behind = rivals.loc[settings[settings.isin(rivals.index) & ~settings.isin(whole.winners.index)], "label"]
    if behind.empty:
        return winner(part)
    return f"{behind.iloc[0]} leads this launch, but the experiment holds a better setting. {winner(whole)}"


def troubles(ranking: Ranking, most: int) -> list[Trouble]:
    """With each status among them."""
    bad = ranking.table[ranking.table["troubled"]]
    turns = bad.groupby("worst").cumcount().sort_values(kind="stable")
    chosen = bad[bad.index.isin(turns.index[:most])]
    rows = zip(chosen["label"], chosen["worst"], chosen["reason"], chosen["worst_id"], strict=True)
    return list(map(Trouble._make, rows))


def _cost(ranking: Ranking, row: Row) -> str:
    return f"{cost_text(row['evals'], ',')} {ranking.cost_unit(row['evals'])}"


def _fastest(ranking: Ranking) -> str:
    table = ranking.table
    best = table.iloc[0]
    name, measure = best["label"], f"gap {best['gap']:.2g}" if best["known"] else f"loss {best['loss']:.5g}"
    cost = "" if pd.isna(best["evals"]) else f" in {_cost(ranking, best)}"
    if not table["converged"].any():
        if cost:
            return f"No run met its stop rule, but {name} reached the optimum first,{cost}."
        return f"No run converged. The closest is {name}, with {measure}."
    if best["status"] == "max_iter" and cost and best["known"]:
        outcome = f"cut the gap to 1e-{best['level']}{cost}, though its steps ran out before its stop rule was met"
        return _against_second(best, table.iloc[1], outcome) if len(table) > 1 else f"{name} {outcome}."
    if best["status"] != "converged":
        return f"No setting converged reliably. The safest is {name}, with {measure}."
    outcome = "converged" if best["runs"] == 1 else f"converged on {best['converged']} of {best['runs']} seeds"
    outcome += cost if best["known"] else f" to {measure}{cost}"
    sentence = f"{name} {outcome}." if len(table) == 1 else _against_second(best, table.iloc[1], outcome)
    if best["known"]:
        return sentence
    if table["loss"][table["status"] != "converged"].min() < best["loss"] - SAME_LOSS * abs(best["loss"]):
        return f"{sentence} No optimum is known, and an unconverged run went lower."
    return f"{sentence} No optimum is known."


def _against_second(best: Row, second: Row, outcome: str) -> str:
    rivals = second["tier"] == best["tier"]
    if rivals and second["evals"] == best["evals"]:
        return f"{best['label']} is best, level with {second['label']}: it {outcome}."
    if rivals and best["runs"] > 1 and second["evals_low"] <= best["evals_high"]:
        outcome += f", but its range over seeds overlaps that of {second['label']}"
    return f"{best['label']} is best: it {outcome}."


def _best_by(table: pd.DataFrame, metric: str) -> str:
    best, others = table.iloc[0], table.iloc[1:]
    if pd.isna(best[metric]):
        return f"No run that got anywhere has a value of {metric}."
    extreme = "highest" if higher_is_better(metric) else "lowest"
    sentence = f"{best['label']} is first by {extreme} {metric}, with {best[metric]:.6g}"
    level = others[(others[metric] == best[metric]) & ~others["broken"]]
    return f"{sentence}{_level_with(level)}. {_status_note(best)}".rstrip()


def _level_with(rows: pd.DataFrame) -> str:
    return f", level with {listed(list(rows['label']), 1)}" if len(rows) else ""


def _best_validated(ranking: Ranking) -> str:
    rivals = ranking.table[ranking.table["score"].notna()]
    best, others = rivals.iloc[0], rivals.iloc[1:]
    folds = ranking.runs.loc[ranking.runs["setting"] == best.name, "data.fold"].nunique()
    over = counted(folds, "fold") + (f" and {best['runs'] // folds} seeds" if best["runs"] >= 2 * folds else "")
    verb = "has the best validation score," if len(ranking.table) > 1 else "scores"
    sentence = f"{best['label']} {verb} {ranking.score} {best['score']:.4g} (sd {best['score_sd']:.2g} over {over})"
    behind = best["score"] - others["score"]
    is_level = (others["tier"] == best["tier"]) | (behind < LEVEL_SCORES)
    sentence += _level_with(others[is_level])
    if others["val_auc"][is_level & (others["problem"] != best["problem"])].max() < best["val_auc"] - LEVEL_SCORES:
        sentence += f" but ahead by val_auc {best['val_auc']:.4g}"
    if len(near := others[~is_level & (behind < best["score_sd"] / math.sqrt(max(folds - 1, 1)))]):
        sentence += f", {'and ' if is_level.any() else ''}within one standard error of {listed(list(near['label']), 1)}"
    return f"{sentence}. {_status_note(best)}".rstrip()


def _best_scored(ranking: Ranking) -> str:
    rivals = ranking.scored_rivals
    best, others = rivals.iloc[0], rivals.iloc[1:]
    lucky = ranking.problems > 1 and (others["score"] > best["score"] + LEVEL_SCORES).any()
    sentence = f"{best['label']} has the best held-out score{' that no early stop explains' if lucky else ''}"
    sentence += f", {ranking.score} {best['score']:.4g}"
    same_minimum = others["tier"].eq(best["tier"]) if ranking.problems == 1 else False
    level = others[same_minimum | (abs(others["score"] - best["score"]) < LEVEL_SCORES)]
    if len(level):
        sentence += _level_with(level)
        if ranking.problems == 1 and (best["evals"] < level["evals"].fillna(float("inf"))).all():
            sentence += f", and is the cheapest of them, at {_cost(ranking, best)}"
    elif len(others) and best["runs"] > 1 and others["score_high"].iloc[0] >= best["score_low"]:
        sentence += f", but its range over seeds overlaps that of {others['label'].iloc[0]}"
    return f"{sentence}. {_status_note(best)}".rstrip()


def _score_caveats(ranking: Ranking) -> list[str]:
    """Whether a score is the model's doing or the optimizer's."""
    rivals = ranking.scored_rivals
    best, notes = rivals.iloc[0], []
    unfinished = rivals[rivals["status"] != "converged"]
    lucky = unfinished[unfinished["score"] - unfinished["optimum_score"] > NOTABLE_SCORE]
    lucky = lucky[lucky["status"] != "early_stop"]  # which is meant to
    if len(lucky := lucky[lucky["score"] > best["score"] - NOTABLE_SCORE]):
        row = lucky.nlargest(1, "score").iloc[0]
        notes.append(
            f"{row['label']} scores {row['score']:.4g} only because descent stopped early: "
            f"its optimum scores {row['optimum_score']:.4g}, so that model overfits."
        )
    held_back = unfinished[unfinished["optimum_score"] > lasting_score(rivals).iloc[0] + LEVEL_SCORES]
    if len(held_back):
        row = held_back.nlargest(1, "optimum_score").iloc[0]
        notes.append(
            f"{row['label']} would score {row['optimum_score']:.4g} at its optimum, which descent did not reach: "
            "the trouble there is the optimizer's."
        )
    own = ranking.table[(ranking.table["problem"] == best["problem"]) & ~ranking.table["known"]]
    overfit = own[(own["loss"] < best["loss"]) & (own["score"] < best["score"] - NOTABLE_SCORE)]
    if len(overfit):
        row = overfit.nsmallest(1, "loss").iloc[0]
        notes.append(f"{row['label']} has a lower training loss, but overfits: it scores {row['score']:.4g}.")
    return notes


def _status_note(row: Row) -> str:
    return "" if row["status"] in ENDED_WELL else f"Its status is {row['status']}."


def _unranked(ranking: Ranking) -> str:
    table, within = ranking.table, "problem" if ranking.by in WITHIN_A_PROBLEM else "contest"
    winners = table[~table["broken"]].drop_duplicates(within)
    notes = [f"These are {ranking.problems:,} different problems, so their losses are not ranked against each other."]
    scored = table[table["score"].notna()]
    if scored["contest"].nunique() > 1:
        if scored[list(HELD_OUT)].notna().any().sum() > 1:
            notes.append("Nor are their held-out scores, which are of different kinds.")
        else:
            notes.append("Nor are held-out scores that come from different rows.")
            if "data.features" in ranking.keys:
                notes.append("A row that lacks a feature is left out: fill it in, or remove it from the table.")
    if len(winners) <= MAX_NAMED and table[within].nunique() < len(table):
        notes.append(f"The best of each: {'; '.join(winners['label'])}.")
    if len(order := overall_order(cost_ratios(ranking))):
        first = order.iloc[0]
        solved = f"it solved {first['solved']} of {first['problems']}, and was the cheapest on {first['cheapest']}"
        notes.insert(0, f"Overall {first['setting']} comes first: {solved}.")  # MLflow shows one line
    same_data = not any(key.startswith("data") for key in set(ranking.keys) - {"data.degree", "data.features"})
    if same_data and "data.test_fraction" in table and scored.empty and not table["data.test_fraction"].any():
        notes.append("Set data.folds or data.test_fraction to compare them on held-out rows.")
    return " ".join(notes)
