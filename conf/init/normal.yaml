name: normal
seed: 0
