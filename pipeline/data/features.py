"""Polynomial features."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from pipeline.data.dataset import check_size
from pipeline.data.matrices import Matrix, dense


def expanded_count(rows: int, features: int, degree: int) -> int:
    """Refuses an expansion that is too large to make."""
    count = math.comb(features + degree, degree) - 1
    if degree > 1:  # else the data is as it was loaded, and may be sparse
        check_size(rows, count, f"data.degree={degree}")
    return count


def polynomial_names(features: Sequence[str], degree: int) -> list[str]:
    if degree == 1:
        return list(features)
    return [
        "*".join(f"{features[at]}^{power}" if power > 1 else features[at] for at, power in Counter(term).items())
        for term in _terms(len(features), degree)
    ]


def polynomial(x: Matrix, degree: int) -> Matrix:
    """Every product of up to `degree` columns, lowest degree first."""
    if degree == 1:
        return x
    x = dense(x)
    places = {term: place for place, term in enumerate(_terms(x.shape[1], degree))}
    expanded = np.empty((len(x), len(places)))
    for term, place in places.items():
        expanded[:, place] = x[:, term[-1]] * (expanded[:, places[term[:-1]]] if len(term) > 1 else 1)
    return expanded


def _terms(features: int, degree: int) -> list[tuple[int, ...]]:
    return [term for size in range(1, degree + 1) for term in combinations_with_replacement(range(features), size)]
