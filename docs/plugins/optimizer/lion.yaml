_target_: optax.lion
learning_rate: 0.1
b1: 0.9
