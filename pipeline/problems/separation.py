"""Whether a classifier's loss falls for ever along some direction.

A margin is a row's score for its own class, less that for a rival. The last class's weights are held at zero, so two
classes have one row of weights.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from pipeline.data.matrices import Matrix, dense
from pipeline.problems.design import Design
from pipeline.support.arrays import Array

SURE_MARGIN = 12.0  # a solver that ran until rounding stopped it leaves separated rows well past this
MAX_DIRECTIONS = 4000  # past this, only complete separation is looked for
CHUNK = 2**19  # numbers
UNMOVED = 1e-6  # a change in a margin, as a share of the largest
PLAINLY = 1e-12  # an eigenvalue that is not zero, as a share of their sum
MAX_CUTS = 30

Block = tuple[Matrix, Array]  # some rows, and their class numbers


def margins(blocks: Sequence[Block], weights: Array) -> Array:
    """(rows, classes), and infinite at each row's own class."""

    def of_block(x: Matrix, y: Array) -> Array:
        scores, own = np.vstack([weights @ x.T, np.zeros(len(y))]), y * len(y) + np.arange(len(y))
        np.subtract(scores.take(own), scores, out=scores).put(own, np.inf)
        return scores

    return np.hstack([of_block(*block) for block in blocks]).T


def can_be_searched(design: Design, sides: Array) -> bool:
    """Whether `separating_direction` is affordable."""
    columns = design.p if sides.any() else min(design.n, design.p)
    return design.can_be_factorized and len(sides) * columns <= MAX_DIRECTIONS


def separating_direction(design: Design, blocks: Sequence[Block], fitted: Array, sides: Array) -> Array | None:
    """A direction that lowers no margin and raises some, given the margins as near the optimum as can be had.

    It is (classes - 1, columns), and no entry's sign is against that in `sides`. It leaves the margins in doubt as
    they are, so only their null space is searched.
    """
    in_doubt = fitted <= SURE_MARGIN
    if design.keeps_gram and _doubts_gram(((dense(x) / design.column_sizes, y) for x, y in blocks), in_doubt) is None:
        return None  # without the cost of whitening the columns
    whitening, sizes = design.spectrum.whitening, design.column_sizes[:, None]
    if sides.any():  # a move that changes no score may be what brings a direction to the allowed side
        idle = np.linalg.qr(whitening * sizes, mode="complete")[0][:, whitening.shape[1] :]
        whitening = np.hstack([whitening, idle / sizes])
    whitened = [(x @ whitening, y) for x, y in blocks]
    if (gram := _doubts_gram(whitened, in_doubt)) is None or not (free := _null_space(gram)).size:
        return None
    moves = whitening * sizes @ free.reshape(len(sides), whitening.shape[1], -1)
    direction = _search(whitened, free, fitted, (sides[..., None] * moves)[sides != 0])
    return None if direction is None else direction @ whitening.T


def _doubts_gram(blocks: Iterable[Block], in_doubt: Array) -> Array | None:
    """That of the rows which give these margins, or None as soon as it plainly has no null space."""
    gram, first, count, due = np.zeros((0, 0)), 0, 0, 0
    for x, y in _at_least_square(blocks):
        chosen, first = in_doubt[first : first + len(y)], first + len(y)
        gram = gram if len(gram) else np.zeros([(chosen.shape[1] - 1) * x.shape[1]] * 2)
        _add_margins(gram, x, y, chosen)
        count += int(chosen.sum())
        if count >= max(due, 2 * len(gram)) or (first == len(in_doubt) and count >= len(gram)):
            if _is_regular(gram):  # most data is settled by its first rows
                return None
            due = 2 * count
    return gram


def _at_least_square(blocks: Iterable[Block]) -> Iterator[Block]:
    """Joined, since adding a flat block to a Gram matrix takes longer than its product."""
    blocks = iter(blocks)
    for x, y in blocks:
        xs, ys = zip((x, y), *islice(blocks, x.shape[1] // len(y)), strict=True)
        yield np.vstack(xs), np.concatenate(ys)


def _add_margins(gram: Array, x: Array, y: Array, chosen: Array) -> None:
    """To a Gram matrix. A margin involves the weights of just two classes, so it is done a pair at a time."""
    last = chosen.shape[1] - 1
    by_class = gram.reshape(last, x.shape[1], last, x.shape[1])
    for one, other in combinations(range(last + 1), 2):
        rows = x[(y == one) & chosen[:, other] | (y == other) & chosen[:, one]]
        product = rows.T @ rows
        by_class[one, :, one] += product
        if other < last:
            by_class[other, :, other] += product
            by_class[one, :, other] -= product
            by_class[other, :, one] -= product


def _is_regular(gram: Array) -> bool:
    lowered = gram.copy()
    np.fill_diagonal(lowered, gram.diagonal() - PLAINLY * np.trace(gram))
    try:
        np.linalg.cholesky(lowered.T)
    except np.linalg.LinAlgError:
        return False
    return True


def _search(blocks: Sequence[Block], free: Array, fitted: Array, bounds: Array) -> Array | None:
    """A linear program. It may lower none of `bounds`, and is held to the margins that it has been found to lower."""
    from scipy.optimize import linprog

    sure = np.isfinite(fitted) & (fitted > SURE_MARGIN)
    gain = sum(rows.sum(axis=0) for rows in _margin_rows(blocks, sure)) @ free
    held, lowest = np.zeros_like(sure), np.where(sure, fitted, np.inf)
    for _ in range(MAX_CUTS):
        worst = np.argsort(lowest, axis=None)[: 10 * free.shape[1]]
        held.flat[worst] = sure.flat[worst]
        limits = np.vstack([bounds, *(rows @ free for rows in _margin_rows(blocks, held))])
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


def _margin_rows(blocks: Iterable[Block], chosen: Array) -> Iterator[Array]:
    """Rows of the matrix that turns weights into the chosen margins, a few at a time."""
    identity, first = np.eye(chosen.shape[1])[:, :-1], 0
    for x, y in blocks:
        rows, rivals = np.nonzero(chosen[first : first + len(y)])
        height, first = max(CHUNK // (size := identity.shape[1] * x.shape[1]), size), first + len(y)
        for part in (slice(at, at + height) for at in range(0, max(len(rows), 1), height)):
            contrasts = identity[y[rows[part]]] - identity[rivals[part]]
            yield (contrasts[:, :, None] * x[rows[part], None, :]).reshape(-1, size)


def _null_space(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, values <= UNMOVED**2 * values[-1]]
