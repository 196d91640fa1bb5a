"""Best values that are the smallest or largest tried, so that a better one may lie beyond."""

import numpy as np
import pandas as pd

from pipeline.jobs.keys import is_of_problem
from pipeline.jobs.schema import KEYS
from pipeline.optimizers.registry import OPTIMIZERS
from pipeline.report.ordering import LEVEL_SCORES
from pipeline.report.ranking import Ranking
from pipeline.report.settings import labels, numbers_of, setting_texts
from pipeline.support.kinds import Number

MAX_NOTES = 4
_TUNED = ("optimizer.", "model.", "data.degree")  # more steps or more rows are no choice to be tuned


def edges(ranking: Ranking) -> list[str]:
    """A sentence for each."""
    ranking = ranking.complete
    keys = [key for key in ranking.keys if key.startswith(_TUNED) and key != ranking.per]
    notes = [note for key in keys for note in _edges_of(ranking, key)]
    if len(notes) > MAX_NOTES + 1:
        return [*notes[:MAX_NOTES], f"{len(notes) - MAX_NOTES:,} more best values lie on the edge of their grids."]
    return notes


def _edges_of(ranking: Ranking, key: str) -> list[str]:
    table, values = ranking.table, numbers_of(ranking.table[key])
    if key == "optimizer.batch_size":
        values = values.fillna(np.inf)  # all the rows, than which no batch is larger
    if key == "optimizer.lr":  # to those that find their rate, it is only where they begin
        values = values.mask(table["optimizer"].isin([name for name, one in OPTIMIZERS.items() if one.finds_its_rate]))
    rivals = ["contest"] if is_of_problem(key) else ["problem", "optimizer"]
    grids = [table[name] for name in {*rivals, ranking.per or "contest"}]
    low, high = (values.groupby(grids, dropna=False).transform(end) for end in ("min", "max"))
    least, most = _range_of(key)
    at_an_end = ((values == high) & (high != most)) | ((values == low) & (low != least))
    on_edge = (low < high) & np.isfinite(values) & at_an_end
    if ranking.measure == ranking.score:  # where a value inside the grid scores as well, the score has levelled off
        inside = table["score"].where((low < values) & (values < high)).groupby(grids, dropna=False).transform("max")
        on_edge &= ~(abs(table["score"] - inside) < LEVEL_SCORES)
    bests = ranking.leaders[~ranking.leaders["broken"]] if ranking.per else ranking.winners
    owners, texts, notes = _owners(ranking, key), setting_texts(table[key]), []
    for setting in bests.index[on_edge[bests.index]]:
        end = "largest" if values[setting] == high[setting] else "smallest"
        whose = f" for {owners[setting]}" if owners[setting] else ""
        notes.append(f"The best {key}{whose}, {texts[setting]}, is on the edge of its grid: the {end} tried.")
    return notes


def _range_of(key: str) -> tuple[float, float]:
    """Beyond which there is nothing to try. Zero counts as an end for any key."""
    kind = KEYS[key].bare_kind if key in KEYS else None
    return (max(kind.least, 0), kind.most) if isinstance(kind, Number) else (0, np.inf)


def _owners(ranking: Ranking, swept: str) -> "pd.Series[str]":
    """What tells one best setting's grid from another's."""
    problem_keys = ranking.problem_keys if ranking.table["contest"].nunique() > 1 else []
    keys = [key for key in ranking.keys if key in (*problem_keys, "optimizer", ranking.per) and key != swept]
    return labels(ranking.table, keys)
