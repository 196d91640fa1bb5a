name: backtracking
armijo: 1.0e-4
shrink: 0.5
