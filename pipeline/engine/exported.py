"""What MLflow loads. An exported model carries this file, and whatever it imports."""

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data.dataset import checked_sparse, laid_out
from pipeline.data.features import Polynomial
from pipeline.data.matrices import dense
from pipeline.data.table.typed import sheet_of
from pipeline.engine.fitted import Fitted
from pipeline.problems.predictor import Predictor
from pipeline.problems.readout import Readout
from pipeline.support.words import printable
from pipeline.tracking.model_errors import as_bad_request

# Of a recipe. The rest names columns that the model does not use.
_NEEDED = ("columns", "categories", "decimal", "one_hot_once")


@dataclass(frozen=True)
class ExportedModel:
    fitted: Fitted
    is_sparse: bool

    @as_bad_request()
    def predict(self, rows: Any, params: None = None) -> pd.DataFrame:
        """MLflow has checked the rows against the signature: they are a frame, or a matrix of the right width."""
        if self.is_sparse:
            return self.fitted.of_matrix(laid_out(checked_sparse(rows)))
        if not isinstance(rows, pd.DataFrame):
            rows = pd.DataFrame(dense(rows), columns=self.fitted.recipe["columns"])
        table, causes = self.fitted.of_sheet(sheet_of(rows, "The input"))
        if causes:  # never an error, so that a row's answer does not depend on the rows that are sent with it
            logging.getLogger(__name__).warning("No prediction for %s.", printable(causes))
            with_nan = [name for name, kind in table.dtypes.items() if kind in (float, object)]
            table = table.astype(dict.fromkeys(with_nan, "Float64"))  # served as null, since JSON has no NaN
        return table.set_axis(rows.index)

    def as_json(self) -> bytes:
        fitted = self.fitted
        facts = {
            "readout": asdict(fitted.predictor.model.readout),
            "degree": fitted.predictor.polynomial.degree,
            "theta": fitted.theta.tolist(),
            "classes": list(fitted.classes),
            "recipe": {key: fitted.recipe.get(key) for key in _NEEDED},
            "is_sparse": self.is_sparse,
        }
        return json.dumps(facts, indent=1).encode()


def _load_pyfunc(file: str) -> ExportedModel:
    """The name is MLflow's."""
    facts = json.loads(Path(file).read_bytes())
    predictor = Predictor(Readout(**facts["readout"]), Polynomial.of(facts["degree"], facts["recipe"]))
    fitted = Fitted(predictor, np.array(facts["theta"], float), facts["classes"], facts["recipe"])
    return ExportedModel(fitted, facts["is_sparse"])
