"""How optimizers fare over several problems, as in the performance profiles of Dolan and Moré."""

import numpy as np
import pandas as pd

from pipeline.jobs.keys import is_of_problem
from pipeline.report.measures import never_free
from pipeline.report.ranking import Ranking
from pipeline.report.settings import labels


def rival_keys(ranking: Ranking) -> list[str]:
    """The rivals are the optimizers, each at its best for every problem; with one optimizer, they are its settings."""
    keys = [key for key in ranking.keys if not is_of_problem(key)]
    return next(([key] for key in (ranking.per, "optimizer") if key and key in keys), keys)


def cost_ratios(ranking: Ranking) -> pd.DataFrame:
    """A row a problem and a column a rival: its cost as a multiple of the lowest there, or inf if it did not solve it.

    Only problems that all the rivals met count. Empty without two of each.
    """
    table, keys = ranking.table, rival_keys(ranking)
    if ranking.problems < 2 or not keys:
        return pd.DataFrame()
    done = table["status"].isin(["converged", "max_iter"]) & table["evals"].notna()
    # Where no optimum is known, only the best minimum that any of them converged to counts as a solution.
    done &= table["known"] | (table["tier"] == table["tier"].where(done).groupby(table["problem"]).transform("min"))
    costs = never_free(table["evals"]).where(done, np.inf)
    costs = costs.groupby([table["problem"], labels(table, keys).rename("rival")], sort=False).min()
    met = costs.groupby("rival").size()
    # Rivals that met one problem alone, as a random search's do, would leave no problem in common.
    costs = costs[costs.index.get_level_values("rival").isin(met.index[met > 1])]
    common = costs.unstack().dropna()
    if min(common.shape) < 2 or np.isinf(common).all(axis=None):
        return pd.DataFrame()
    return common.div(common.min(axis=1), axis=0).fillna(np.inf)


def overall_order(ratios: pd.DataFrame) -> pd.DataFrame:
    """A row a rival: by the problems it solved, then by the geometric mean of its cost ratios on those."""
    solved = ratios.where(np.isfinite(ratios))
    facts = {
        "problems": len(ratios),
        "solved": solved.count(),
        "cheapest": (ratios == 1).sum(),
        "cost_ratio": solved.apply(np.log).mean().apply(np.exp),
    }
    order = pd.DataFrame(facts).sort_values(["solved", "cost_ratio"], ascending=[False, True], kind="stable")
    return order.rename_axis("setting").reset_index()
