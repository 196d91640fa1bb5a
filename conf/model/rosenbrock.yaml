name: rosenbrock
dimension: 2
