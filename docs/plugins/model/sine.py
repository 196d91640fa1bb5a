import jax.numpy as jnp


class Sine:
    """y = amplitude sin(frequency x + phase), by least squares."""

    parameters = ("amplitude", "frequency", "phase")
    start = (0.5, 6.0, 0.0)

    def predict(self, theta, x):
        amplitude, frequency, phase = theta
        return amplitude * jnp.sin(frequency * x[:, 0] + phase)

    def loss(self, theta, x, y):
        return jnp.mean((self.predict(theta, x) - y) ** 2) / 2
