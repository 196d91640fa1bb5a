name: backtracking
armijo: 0.25 # with much less, the length can settle at the edge of stability
shrink: 0.5
