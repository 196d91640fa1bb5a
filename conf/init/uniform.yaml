name: uniform
seed: 0
