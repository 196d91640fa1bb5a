"""Whether a classifier's loss falls for ever along some direction.

A margin is a row's score for its own class, less that for a rival. The last class's weights are held at zero, so two
classes have one row of weights.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.support.arrays import Array

SURE_MARGIN = 12.0  # a solver that ran until rounding stopped it leaves separated rows well past this
MAX_DIRECTIONS = 4000  # past this, only complete separation is looked for
CHUNK = 2**21  # numbers
UNMOVED = 1e-6  # a change in a margin, as a share of the largest
MAX_CUTS = 30

Block = tuple[Array, Array]  # some rows, and their class numbers


def margins(blocks: Sequence[Block], weights: Array) -> Array:
    """(rows, classes), and infinite at each row's own class."""
    scores = np.concatenate([x @ np.vstack([weights, np.zeros(weights.shape[1])]).T for x, _ in blocks])
    own = np.arange(len(scores)), np.concatenate([y for _, y in blocks])
    result = scores[own][:, None] - scores
    result[own] = np.inf
    return result


def separating_direction(blocks: Sequence[Block], fitted: Array) -> Array | None:
    """A direction that lowers no margin and raises some, given the margins as near the optimum as can be had.

    It is (classes - 1, columns), and the columns are orthonormal.
    """
    if (size := (fitted.shape[1] - 1) * blocks[0][0].shape[1]) > MAX_DIRECTIONS:
        return None
    # Such a direction leaves the margins in doubt as they are, so only their null space needs searching.
    gram = np.zeros((size, size))
    for count, rows in enumerate(_margin_rows(blocks, fitted <= SURE_MARGIN), 1):
        gram += rows.T @ rows
        if count.bit_count() == 1 and not _null_space(gram).size:  # most data is settled by its first rows
            return None
    if not (free := _null_space(gram)).size:
        return None
    return _search(blocks, free, fitted)


def _search(blocks: Sequence[Block], free: Array, fitted: Array) -> Array | None:
    """A linear program, which is held only to the margins that it has been found to lower."""
    from scipy.optimize import linprog

    sure = np.isfinite(fitted) & (fitted > SURE_MARGIN)
    gain = sum(rows.sum(axis=0) for rows in _margin_rows(blocks, sure)) @ free
    held, lowest = np.zeros_like(sure), np.where(sure, fitted, np.inf)
    for _ in range(MAX_CUTS):
        worst = np.argsort(lowest, axis=None)[: 10 * free.shape[1]]
        held.flat[worst] = sure.flat[worst]
        limits = np.vstack([rows @ free for rows in _margin_rows(blocks, held)])
        best = linprog(-gain, A_ub=-limits, b_ub=np.zeros(len(limits)), bounds=(-1, 1))
        if not best.success:
            return None
        direction = (free @ best.x).reshape(fitted.shape[1] - 1, -1)
        change = np.where(sure, margins(blocks, direction), 0)
        if change.max() < 100 * UNMOVED:
            return None
        if change.min() >= -UNMOVED * change.max():
            return direction
        lowest = np.where(sure & ~held, change, np.inf)
    return None


def _margin_rows(blocks: Sequence[Block], chosen: Array) -> Iterator[Array]:
    """Rows of the matrix that turns weights into the chosen margins, a few at a time."""
    identity, first = np.eye(chosen.shape[1])[:, :-1], 0
    for x, y in blocks:
        rows, rivals = np.nonzero(chosen[first : first + len(y)])
        height, first = max(CHUNK // (identity.shape[1] * x.shape[1]), 1), first + len(y)
        for part in (slice(at, at + height) for at in range(0, len(rows), height)):
            contrasts = identity[y[rows[part]]] - identity[rivals[part]]
            yield (contrasts[:, :, None] * x[rows[part], None, :]).reshape(len(contrasts), -1)


def _null_space(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values <= UNMOVED**2 * values[-1]]
