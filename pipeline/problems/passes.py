"""A loss's passes over dense data, through the compiled loops and on all cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from pipeline.compiled.layout import Strips, by_rows
from pipeline.compiled.proximal import proximal
from pipeline.problems.design import Design
from pipeline.problems.loss import Loss, blocks_for
from pipeline.problems.penalty import Penalties
from pipeline.problems.problem import Method, Point
from pipeline.support.arrays import Array
from pipeline.support.cores import cores, in_parallel

if TYPE_CHECKING:
    from pipeline.compiled.kernel import Kernel

T = TypeVar("T")

# Work is counted in multiplications.
WORK_OF_A_SCORE, WORK_OF_AN_UPDATE = 24, 400  # besides their products
WORTH_A_THREAD = 2**20
MOST_STRIPES, RUNS_A_CORE = 16, 4
WINDOW_WORK, WINDOW_NUMBERS = 2**31, 2**17  # the second is of the thetas that a window gives


class Limits(NamedTuple):
    l1: Array
    lower: Array
    upper: Array


def _proximal_step(keys: None, theta: Array, gradient: Array, limits: Limits, lr: Array) -> tuple[Array, Limits]:
    return proximal(theta, lr * limits.l1, limits.lower, limits.upper), limits


@dataclass(frozen=True, eq=False)
class PassLayout:
    """Datasets of one shape. Nothing is compiled or copied before it is needed."""

    loss: Loss
    designs: Sequence[Design]

    @cached_property
    def kernel(self) -> "Kernel":
        return kernel_of(self.loss, self.designs[0].p)

    @cached_property
    def strips(self) -> Strips:
        each = [design.reduced_strips if self.loss.quadratic else design.strips for design in self.designs]
        return each[0] if len(each) == 1 else Strips.stacked(each)

    @cached_property
    def rows(self) -> tuple[Array, Array]:
        return by_rows([design.blocks for design in self.designs])

    @cached_property
    def parameters(self) -> int:
        return len(self.loss.is_weight(self.designs[0].p))

    @cached_property
    def work(self) -> int:
        """The multiplications of one run's pass."""
        return self.work_of(sum(len(rows.y) for rows in blocks_for(self.loss, self.designs[0])))

    def work_of(self, rows: int) -> int:
        return rows * (self.parameters + WORK_OF_A_SCORE * self.loss.units)

    @cached_property
    def stripes(self) -> int:
        """Large data is summed in parts, so that a lone run has all cores. Its shape alone decides how many."""
        return min(2 ** max((self.work // WORTH_A_THREAD).bit_length() - 1, 0), MOST_STRIPES)

    @cached_property
    def ends(self) -> Array:
        """Where each dataset's stripes begin and end, among the strips."""
        each = len(self.strips.counts) // len(self.designs)
        return each * np.arange(len(self.designs))[:, None] + each * np.arange(self.stripes + 1) // self.stripes


@dataclass(frozen=True)
class Passes:
    layout: PassLayout
    datasets: Array  # each run's, by its place in the layout

    @classmethod
    def of(cls, loss: Loss, designs: Sequence[Design]) -> "Passes":
        places = {design: place for place, design in enumerate(dict.fromkeys(designs))}
        return cls(PassLayout(loss, list(places)), np.array([places[design] for design in designs]))

    def take(self, runs: Array) -> "Passes":
        return replace(self, datasets=self.datasets[runs])

    def sums(self, theta: Array) -> tuple[Any, ...]:
        """Each run's loss and gradient, summed over all rows."""
        layout, work = self.layout, self.layout.work * len(theta)
        kernel, strips, ends = layout.kernel.ready_for_sums(), layout.strips, layout.ends

        def of_runs(runs: slice, stopped: Array) -> tuple[Array, Array]:
            loss, gradient = kernel.sums(strips, ends, _teams(self.datasets[runs]), theta[runs], stopped)
            return loss[0], gradient[0]

        def of_stripes(stripes: slice, stopped: Array) -> tuple[Array, Array]:
            own_ends = ends[:, stripes.start : stripes.stop + 1].copy()
            return kernel.sums(strips, own_ends, _teams(self.datasets), theta, stopped)

        if layout.stripes == 1:
            return _joined(shared_out(of_runs, len(theta), work), axis=0)
        return tuple(map(sum, _joined(shared_out(of_stripes, layout.stripes, work), axis=0)))

    @property
    def keeps_all_cores_busy(self) -> bool:
        """Whether a share of the runs for each core does as well as a share of the stripes."""
        return self.layout.stripes == 1 or len(self.datasets) >= RUNS_A_CORE * cores()

    def steps_in_a_window(self, batch_size: int | None) -> int:
        runs = len(self.datasets)
        return min(
            WINDOW_WORK // (runs * self._step_work(batch_size)), WINDOW_NUMBERS // (runs * self.layout.parameters)
        )

    def descend(
        self, method: Method, penalties: Penalties, point: Point, state: Any, rates: Array
    ) -> tuple[Point, Any]:
        """A step at each row of rates. Gives the points, with sums for the loss and gradient, and the state."""
        from pipeline.compiled.kernel import NO_RULE, Rule

        layout, count, n = self.layout, len(self.datasets), self.layout.designs[0].n
        size, nonsmooth = min(method.batch_size or 0, n), penalties.nonsmooth
        kernel, strips, rows = layout.kernel.ready_for_steps(bool(size)), layout.strips, layout.rows if size else None
        update = Rule.of(method.update, method.keys, state, count)
        projection = Rule.of(_proximal_step, None, Limits(*nonsmooth[:3]), count) if nonsmooth else None
        ridge = np.zeros_like(point.theta) if penalties.ridge is None else penalties.ridge
        arrays = np.array([point.theta, point.gradient, ridge])
        shuffles = [repr(shuffler.bit_generator.state) for shuffler in method.shufflers] or [""] * count
        sources = list(zip(self.datasets.tolist(), shuffles, strict=True))
        order = np.array(sorted(range(count), key=sources.__getitem__))  # so that teams are as large as can be

        def of_runs(share: slice, stopped: Array) -> tuple[Array, ...]:
            runs = order[share]
            teams, orders, places = [], list[Array](), dict[str, int]()
            for (dataset, shuffle), first, end in _neighbours([sources[run] for run in runs]):
                if size and shuffle not in places:
                    places[shuffle] = len(orders)
                    alike = [method.shufflers[run] for run in runs if shuffles[run] == shuffle]
                    orders.append(_orders(alike, len(rates), n))
                teams.append((first, end, dataset, places.get(shuffle, 0)))
            rules = update.take(runs), projection.take(runs) if projection else NO_RULE
            batches = (size, *rows, np.array(orders)) if rows else None
            return kernel.descend(
                strips,
                layout.ends,
                n,
                batches,
                method.is_anchored,
                rules,
                np.array(teams),
                arrays[:, runs],
                rates[:, runs],
                stopped,
            )

        parts = shared_out(of_runs, count, len(rates) * count * self._step_work(method.batch_size))
        *path, fields = (values.take(order.argsort(), axis=1) for values in _joined(parts, axis=1))
        state = type(state)(*(new[:, : old.shape[1]] for new, old in zip(fields, state, strict=True)))
        return (self._along(path[0]) if size and not method.is_anchored else Point(*path)), state

    def _along(self, theta: Array) -> Point:
        """The sums at (steps, runs) of thetas. One pass serves them all, so the rows come from memory just once."""
        steps, runs, _ = theta.shape
        sums = self.take(np.arange(runs).repeat(steps)).sums(theta.swapaxes(0, 1).reshape(runs * steps, -1))
        return Point(theta, *(values.reshape(runs, steps, *values.shape[1:]).swapaxes(0, 1) for values in sums))

    def _step_work(self, batch_size: int | None) -> int:
        layout, n = self.layout, self.layout.designs[0].n
        update = WORK_OF_AN_UPDATE + layout.parameters
        return layout.work + (layout.work_of(n) + update * -(-n // batch_size) if batch_size else update)


@lru_cache(maxsize=64)
def kernel_of(loss: Loss, columns: int) -> "Kernel":
    return loss.kernel(columns)


def _teams(datasets: Array) -> Array:
    return np.array([(first, end, dataset) for dataset, first, end in _neighbours(datasets.tolist())])


def _neighbours(values: Sequence[T]) -> list[tuple[T, int, int]]:
    """Each stretch of equal values, with where it begins and ends."""
    stretches, first = [], 0
    for value, equal in groupby(values):
        stretches.append((value, first, first := first + len(list(equal))))
    return stretches


def _orders(shufflers: Sequence["np.random.Generator"], epochs: int, rows: int) -> Array:
    """The next permutations of shufflers that are all in one state."""
    orders = np.tile(np.arange(rows), (epochs, 1))
    shufflers[0].permuted(orders, axis=1, out=orders)
    for shuffler in shufflers[1:]:
        shuffler.bit_generator.state = shufflers[0].bit_generator.state
    return orders


def shared_out(task: Callable[[slice, Array], T], items: int, work: int) -> list[T]:
    """The task on each core's share of the items. It also gets a flag, by which Ctrl-C ends it early."""
    stopped, count = np.zeros(1, np.intp), min(work // WORTH_A_THREAD, items, cores())
    if not count or (count == 1 and work < WINDOW_WORK // 4):
        return [task(slice(0, items), stopped)]
    shares = [slice(items * at // count, items * (at + 1) // count) for at in range(count)]
    try:
        return list(in_parallel(lambda share: task(share, stopped), shares, even_one=True))
    finally:
        stopped[0] = 1


def _joined(parts: Sequence[tuple[Array, ...]], axis: int) -> tuple[Array, ...]:
    return parts[0] if len(parts) == 1 else tuple(np.concatenate(values, axis) for values in zip(*parts, strict=True))
