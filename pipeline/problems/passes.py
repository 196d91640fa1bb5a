"""A loss's passes over dense data, through the compiled loops and on all cores."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pipeline.compiled.layout import Pass, Share, Strips
from pipeline.compiled.proximal import proximal
from pipeline.problems.design import Design
from pipeline.problems.loss import Loss
from pipeline.problems.penalty import Penalties
from pipeline.problems.problem import Method, Point
from pipeline.support.arrays import Array
from pipeline.support.cores import cores, side_by_side

if TYPE_CHECKING:
    from pipeline.compiled.kernel import Kernel

# Work is counted in multiplications.
WORK_OF_A_SCORE, WORK_OF_AN_UPDATE = 24, 400  # besides their products
WORK_OF_A_READ, WORK_OF_A_HANDOVER = 4, 24  # of a number of the data, and of a parameter from core to core and back
WORK_OF_A_WAKING, WORK_OF_A_SIGNAL = 2**20, 2**14  # between threads
MOST_STRIPES, LEAST_ROWS = 16, 16  # k stripes need k times k times that many rows
WINDOW_WORK, WINDOW_NUMBERS = 2**31, 2**18  # the second is of the thetas that a window gives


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
    def whole(self) -> Pass:
        strips = Strips.stacked([one.reduced_strips if self.loss.quadratic else one.strips for one in self.designs])
        return Pass(strips, self._stripes(strips.rows, most=strips.each))

    def batch(self, size: int) -> Pass:
        return Pass(self._by_rows, self._stripes(size, most=size), size)

    @cached_property
    def parameters(self) -> int:
        return len(self.loss.is_weight(self.designs[0].p))

    def work(self, rows: int, runs: int = 1) -> int:
        each = self.parameters + WORK_OF_A_SCORE * self.loss.units
        return rows * (runs * each + WORK_OF_A_READ * self.designs[0].p)

    def is_quicker_by_stripes(self, cut: Pass, runs: int) -> bool:
        """Whether the cores had better share the rows of each sum than the runs."""
        rows, signals = cut.size or cut.strips.rows, WORK_OF_A_SIGNAL + runs * self.parameters * WORK_OF_A_HANDOVER
        return self.work(rows, runs) // min(cut.stripes, cores()) + signals < self.work(rows, -(-runs // cores()))

    def _stripes(self, rows: int, most: int) -> int:
        """A power of two, by the shape alone. Each costs a pass over the gradient, so they grow only as a root."""
        root = math.isqrt(min(self.work(rows) // WORK_OF_A_SIGNAL, rows // LEAST_ROWS))
        return 1 << max(min(root, most, MOST_STRIPES).bit_length() - 1, 0)

    @cached_property
    def _by_rows(self) -> Strips:
        return Strips.stacked([design.strips_by_rows for design in self.designs])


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

    def sums(self, theta: Array) -> tuple[Array, Array]:
        """Each run's loss and gradient, summed over all rows."""
        point = Point(np.require(theta, float, ["C", "W"]), np.empty(len(theta)), np.empty(theta.shape))
        self._fill_in(point)
        return point.loss, point.gradient

    def steps_in_a_window(self, batch_size: int | None) -> int:
        runs = len(self.datasets)
        return min(WINDOW_WORK // self._step_work(batch_size), WINDOW_NUMBERS // (runs * self.layout.parameters))

    def descend(self, method: Method, penalties: Penalties, point: Point, state: Any, rates: Array, path: Point) -> Any:
        """A step at each row of rates. It fills the path, with sums for the loss and gradient, and gives the state."""
        from pipeline.compiled.kernel import NO_RULE, Descending, Rule

        layout, count, n = self.layout, len(self.datasets), self.layout.designs[0].n
        size, nonsmooth = min(method.batch_size or 0, n), penalties.nonsmooth
        kernel, generators = layout.kernel.ready_for_steps(bool(size)), [one.bit_generator for one in method.shufflers]
        runs = Descending(
            point.theta,
            point.gradient,
            np.zeros_like(point.theta) if penalties.ridge is None else penalties.ridge,
            Rule.of(method.update, method.keys, state, count),
            Rule.of(_proximal_step, None, Limits(*nonsmooth[:3]), count) if nonsmooth else NO_RULE,
            generators,
            method.is_anchored,
            n,
        )
        whole, batch = layout.whole, layout.batch(size) if size else layout.whole
        fields = np.empty((len(state), count, layout.parameters))

        def of_share(share: Share) -> None:
            fields[:, share.runs] = kernel.descend(share, whole, batch, runs, rates, path)

        work = len(rates) * self._step_work(size)
        self._share_out(of_share, batch, work, [repr(generator.state) for generator in generators])
        if size and not method.is_anchored:  # one pass serves all steps, so the rows come from memory just once
            along = Point(*(values.reshape(-1, *values.shape[2:]) for values in path))
            replace(self, datasets=np.tile(self.datasets, len(rates)))._fill_in(along)
        return type(state)(*(new[:, : old.shape[1]] for new, old in zip(fields, state, strict=True)))

    def _fill_in(self, point: Point) -> None:
        """Its sums, from its thetas."""
        kernel, whole = self.layout.kernel.ready_for_sums(), self.layout.whole
        work = self.layout.work(whole.strips.rows, len(self.datasets))
        self._share_out(lambda share: kernel.sums(share, whole, *point), whole, work)

    def _share_out(self, task: Callable[[Share], None], cut: Pass, work: int, shuffles: Sequence[str] = ()) -> None:
        """Each core gets some of the runs, or some stripes of each sum if all runs are one team."""
        layout, count, sources = self.layout, len(self.datasets), self.datasets
        if shuffles:  # a number for each pair of a dataset and a shuffle
            sources = sources + len(layout.designs) * np.unique(shuffles, return_inverse=True)[1]
        order = sources.argsort(kind="stable")  # so that teams are as large as can be
        by_stripes = sources[order[0]] == sources[order[-1]] and layout.is_quicker_by_stripes(cut, count)
        helpers = max(min(cut.stripes, cores(), work // WORK_OF_A_WAKING) - 1, 0) if by_stripes else 0

        def of_runs(some: slice, stopped: Array) -> None:
            runs = order[some]
            task(Share(runs, _teams(sources[runs].tolist(), self.datasets[runs]), helpers, stopped))

        shared_out(of_runs, count, work, is_divisible=not by_stripes)

    def _step_work(self, batch_size: int | None) -> int:
        layout, n, runs = self.layout, self.layout.designs[0].n, len(self.datasets)
        whole, update = layout.work(layout.whole.strips.rows, runs), runs * (WORK_OF_AN_UPDATE + layout.parameters)
        return whole + (layout.work(n, runs) + update * -(-n // batch_size) if batch_size else update)


@lru_cache(maxsize=64)
def kernel_of(loss: Loss, columns: int) -> "Kernel":
    return loss.kernel(columns)


def _teams(sources: list[int], datasets: Array) -> Array:
    """A row for each stretch of equal sources. Its shuffler is left for the kernel to fill in."""
    teams, first = [], 0
    for _, team in groupby(sources):
        end = first + len(list(team))
        teams.append((first, end, datasets[first], 0))
        first = end
    return np.array(teams, np.intp)


def shared_out(task: Callable[[slice, Array], None], items: int, work: int, is_divisible: bool = True) -> None:
    """The task on each core's share of the items. It also gets a flag that is set at the end, or by Ctrl-C."""
    stopped = np.zeros(1, np.intp)
    count = max(min(work // WORK_OF_A_WAKING, items, cores()), 1) if is_divisible else 1
    shares = [slice(items * at // count, items * (at + 1) // count) for at in range(count)]
    try:
        side_by_side(lambda share: task(share, stopped), shares, is_long=work > WINDOW_WORK // 2)
    finally:
        stopped[0] = 1
