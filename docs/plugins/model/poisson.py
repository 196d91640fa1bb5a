import numpy as np


class Poisson:
    """Counts y with mean exp(x @ theta). x holds a first column of ones where the model has an intercept."""

    convex = True  # so gdsweep can find the optimum, and log the gap to it

    def loss(self, theta, x, y):
        scores = x @ theta
        return np.mean(np.exp(scores) - y * scores)

    def gradient(self, theta, x, y):
        return (np.exp(x @ theta) - y) @ x / len(y)

    def predict(self, theta, x):
        return np.exp(x @ theta)
