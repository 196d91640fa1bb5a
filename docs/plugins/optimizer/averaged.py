import numpy as np


class Averaged:
    """Steps along a running average of the gradients."""

    def __init__(self, memory):
        self.memory = memory

    def init(self, theta):
        return np.zeros_like(theta)

    def update(self, theta, gradient, state, lr):
        average = self.memory * state + (1 - self.memory) * gradient
        return theta - lr * average, average
