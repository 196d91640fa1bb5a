"""The models, by the names that configs and records use."""

from pipeline.problems.classification import Logistic, Softmax, SquaredHinge
from pipeline.problems.loss import Loss
from pipeline.problems.mlp import Mlp
from pipeline.problems.regression import Adaline, Huber, LeastSquares

MODELS: dict[str, type[Loss]] = {
    "linear": LeastSquares,
    "logistic": Logistic,
    "adaline": Adaline,
    "huber": Huber,
    "svm": SquaredHinge,
    "softmax": Softmax,
    "mlp": Mlp,
}
