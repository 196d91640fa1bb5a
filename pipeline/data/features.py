"""Polynomial features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from pipeline.data.dataset import check_size
from pipeline.data.matrices import Matrix, dense


def has_all_products(degree: int, recipe: dict[str, Any] | None) -> bool:
    """Whether categories are multiplied like numbers, as in record format 1, whose recipes lack `one_hot_once`."""
    return bool(degree > 1 and recipe and recipe["categories"] and not recipe.get("one_hot_once"))


@dataclass(frozen=True)
class Polynomial:
    """Every product of up to `degree` features, lowest degree first.

    A product has at most one category of a column: a category times itself is itself, and times another is zero.
    """

    degree: int
    one_hot: tuple[range, ...] = ()  # for each column of categories, the places of its features

    @classmethod
    def of(cls, degree: int, recipe: dict[str, Any] | None) -> "Polynomial":
        """It has `one_hot` only where that leaves some products out."""
        if degree == 1 or not recipe or has_all_products(degree, recipe):
            return cls(degree)
        one_hot, start = [], 0
        for name in recipe["columns"]:
            levels = recipe["categories"].get(name)
            end = start + (1 if levels is None else len(levels) - 1)
            if levels is not None:
                one_hot.append(range(start, end))
            start = end
        return cls(degree, tuple(one_hot))

    def count(self, rows: int, features: int) -> int:
        """Refuses an expansion that is too large to make."""
        if self.degree == 1:  # the data is as it was loaded, and may be sparse
            return features
        count, beginning_with, partners = features, [1] * features, self._first_partners(features)
        for _ in range(self.degree - 1):
            from_here_on = [*accumulate(reversed(beginning_with), initial=0)][::-1]
            beginning_with = [from_here_on[partner] for partner in partners]
            count += sum(beginning_with)
        check_size(rows, count, f"data.degree={self.degree}")
        return count

    def names(self, features: Sequence[str]) -> list[str]:
        if self.degree == 1:
            return list(features)
        return [
            "*".join(f"{features[at]}^{power}" if power > 1 else features[at] for at, power in Counter(term).items())
            for term in self._terms(len(features))
        ]

    def expand(self, x: Matrix) -> Matrix:
        if self.degree == 1:
            return x
        x = dense(x)
        places = {term: place for place, term in enumerate(self._terms(x.shape[1]))}
        expanded = np.empty((len(x), len(places)))
        for term, place in places.items():
            expanded[:, place] = x[:, term[-1]] * (expanded[:, places[term[:-1]]] if len(term) > 1 else 1)
        return expanded

    def _terms(self, features: int) -> list[tuple[int, ...]]:
        partners = self._first_partners(features)
        by_degree: list[list[tuple[int, ...]]] = [[(at,) for at in range(features)]]
        while len(by_degree) < self.degree:
            by_degree.append([(*term, at) for term in by_degree[-1] for at in range(partners[term[-1]], features)])
        return [term for terms in by_degree for term in terms]

    def _first_partners(self, features: int) -> list[int]:
        """For each feature, the first that may follow it in a product."""
        past_its_column = {at: column.stop for column in self.one_hot for at in column}
        return [past_its_column.get(at, at) for at in range(features)]
