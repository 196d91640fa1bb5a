name: random
trials: 20
