"""The optimizers, by the names that configs and records use."""

from pipeline.descent.optimizers.adaptive import Adagrad, Adam, RmsProp
from pipeline.descent.optimizers.base import Optimizer
from pipeline.descent.optimizers.line_search import Backtracking, BarzilaiBorwein
from pipeline.descent.optimizers.momentum import GradientDescent, Momentum, Nesterov

OPTIMIZERS: dict[str, Optimizer] = {
    "gd": GradientDescent(),
    "momentum": Momentum(),
    "nesterov": Nesterov(),
    "adagrad": Adagrad(),
    "rmsprop": RmsProp(),
    "adam": Adam(),
    "backtracking": Backtracking(),
    "barzilai_borwein": BarzilaiBorwein(),
}
