# y = slope * x + noise on even points of [0, 1]. The slope is drawn from U(0, 1).
name: origin_line
n_samples: 100
noise: 0.1 # as a share of the slope
