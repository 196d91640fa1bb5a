"""All that predicting needs of a run. An exported model carries this file, and whatever it imports."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pipeline.data.matrices import Matrix
from pipeline.data.table.recipe import Recipe, encode, gaps
from pipeline.data.table.sheet import Sheet
from pipeline.problems.predictor import Predictor
from pipeline.support.arrays import Array


@dataclass(frozen=True)
class Fitted:
    predictor: Predictor
    theta: Array
    classes: Sequence[str]
    recipe: Recipe

    def of_sheet(self, sheet: Sheet, taken: Collection[Any] = ()) -> tuple[pd.DataFrame, str]:
        """A row for each of the sheet's, empty for a missing number or an unseen category; and why any are empty."""
        x = encode(sheet, self.recipe)
        whole = ~np.asarray(np.isnan(x).any(axis=1))
        return self._table(x[whole], whole, taken), "" if whole.all() else "; ".join(gaps(sheet, self.recipe))

    def of_matrix(self, x: Matrix) -> pd.DataFrame:
        """The predictions for a matrix whose columns are the run's features, and have no gaps."""
        return self._table(x, np.ones(x.shape[0], bool), ())

    def _table(self, x: Matrix, whole: NDArray[np.bool_], taken: Collection[Any]) -> pd.DataFrame:
        """`x` has the rows that are `whole`. No name of the table is `taken`."""
        (values,), labels = self.predictor.values(self.theta[None], x), labels_of(self.classes)
        columns = {"prediction": labels[values] if self.classes else values}
        if (probabilities := self.predictor.probabilities(self.theta, x)) is not None:
            columns |= {f"probability {label}": row for label, row in zip(self.classes, probabilities, strict=True)}
        table = pd.DataFrame(index=range(len(whole)))
        for name, column in columns.items():
            while name in taken:
                name = f"new {name}"
            known = pd.Series(column, np.flatnonzero(whole), column.dtype)
            if known.dtype == object and len(set(map(type, labels))) == 1:
                known = known.infer_objects() if whole.all() else known.convert_dtypes()  # or a gap turns 0 into 0.0
            table[name] = known.reindex(table.index)
        return table


def labels_of(classes: Sequence[str]) -> NDArray[Any]:
    """The classes in the type that the target had, so that the two can be compared."""
    if list(classes) == ["False", "True"]:
        return np.array([False, True], dtype=object)
    numbers = [int(n) if float(n).is_integer() else n for n in pd.to_numeric(pd.Series(classes), errors="coerce")]
    return np.array(numbers if list(map(str, numbers)) == list(classes) else classes, dtype=object)
