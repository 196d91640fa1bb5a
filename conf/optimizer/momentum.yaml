name: momentum
momentum: 0.9
