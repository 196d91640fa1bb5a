"""The models, by the names that configs and records use."""

from pipeline.descent.models.base import Model
from pipeline.descent.models.classification import Logistic, Softmax, SquaredHinge
from pipeline.descent.models.mlp import Mlp
from pipeline.descent.models.regression import Huber, LeastSquares

MODELS: dict[str, type[Model]] = {
    "linear": LeastSquares,
    "logistic": Logistic,
    "adaline": LeastSquares,
    "huber": Huber,
    "svm": SquaredHinge,
    "softmax": Softmax,
    "mlp": Mlp,
}
