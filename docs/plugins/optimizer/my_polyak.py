import numpy as np


class Polyak:
    """Steps as far as the gap over the squared gradient."""

    def step(self, theta, oracle, state, lr):
        gap, gradient = oracle.gap(theta), oracle.gradient(theta)
        length = gap / np.sum(gradient**2) if gap > 0 else lr
        return theta - length * gradient, state
