"""The optimizers, by the names that configs and records use."""

from pipeline.optimizers.adaptive import Adagrad, Adam, RmsProp
from pipeline.optimizers.base import Optimizer
from pipeline.optimizers.fista import Fista
from pipeline.optimizers.lbfgs import Lbfgs
from pipeline.optimizers.line_search import Backtracking, BarzilaiBorwein
from pipeline.optimizers.momentum import GradientDescent, Momentum, Nesterov
from pipeline.optimizers.polyak import Polyak
from pipeline.optimizers.variance_reduced import Saga, Svrg

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "gd": GradientDescent,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "adagrad": Adagrad,
    "rmsprop": RmsProp,
    "adam": Adam,
    "backtracking": Backtracking,
    "barzilai_borwein": BarzilaiBorwein,
    "lbfgs": Lbfgs,
    "fista": Fista,
    "polyak": Polyak,
    "svrg": Svrg,
    "saga": Saga,
}
DEPENDABLE = "barzilai_borwein"  # what remedies fall back on
