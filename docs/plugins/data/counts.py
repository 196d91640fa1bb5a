import numpy as np


def counts(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, rng.poisson(np.exp(1 + x @ [0.5, -0.3]))
