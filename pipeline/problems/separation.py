"""Whether a classifier's loss falls forever along some direction."""

import numpy as np

from pipeline.problems.design import triangle_of
from pipeline.support.arrays import Array

SURE_MARGIN = 12.0  # a solver that ran until rounding stopped it leaves separated rows well past this


def separable(margins: Array, theta: Array) -> bool:
    """Is there a direction that lowers no margin and raises some? `theta` is as near optimal as can be had."""
    fitted = margins @ theta
    if fitted.min() > 0:
        return True
    lengths = np.linalg.norm(margins, axis=0)
    margins = margins / np.where(lengths > 0, lengths, 1)
    # Such a direction leaves the rows in doubt as they are, so only their null space needs searching.
    doubtful = triangle_of(margins[fitted <= SURE_MARGIN])
    _, singular, directions = np.linalg.svd(doubtful)
    free = margins[fitted > SURE_MARGIN] @ directions[np.sum(singular > 1e-11) :].T
    if not free.size or np.abs(free).max() < 1e-9:
        return False
    from scipy.optimize import linprog

    free /= np.abs(free).max()
    best = linprog(-free.sum(axis=0), A_ub=-free, b_ub=np.zeros(len(free)), bounds=(-1, 1))
    return bool(best.success and -best.fun > 1e-5)
