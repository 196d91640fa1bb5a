class Camel:
    """The six-hump camel: two lowest points, and four more local minima."""

    parameters = ("a", "b")
    start = (-1.0, -1.0)
    argmin = ((0.0898, -0.7126), (-0.0898, 0.7126))

    def loss(self, theta):
        a, b = theta
        return 4 * a**2 - 2.1 * a**4 + a**6 / 3 + a * b - 4 * b**2 + 4 * b**4

    def gradient(self, theta):
        a, b = theta
        return [8 * a - 8.4 * a**3 + 2 * a**5 + b, a - 8 * b + 16 * b**3]
