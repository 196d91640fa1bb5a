# y = sin(2 pi x) + noise, with x drawn from U(-1, 1).
name: curve
n_samples: 100
noise: 0.1
