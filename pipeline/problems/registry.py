"""The models, by the names that configs and records use."""

from pipeline.problems.classification import Logistic, Softmax, SquaredHinge
from pipeline.problems.landscapes import Beale, Himmelblau, Rosenbrock, Saddle, WorstCase
from pipeline.problems.mlp import Mlp
from pipeline.problems.model import Model
from pipeline.problems.regression import Adaline, Huber, LeastSquares

MODELS: dict[str, type[Model]] = {
    "linear": LeastSquares,
    "logistic": Logistic,
    "adaline": Adaline,
    "huber": Huber,
    "svm": SquaredHinge,
    "softmax": Softmax,
    "mlp": Mlp,
    "rosenbrock": Rosenbrock,
    "beale": Beale,
    "himmelblau": Himmelblau,
    "saddle": Saddle,
    "worst_case": WorstCase,
}
