# Least squares whose Hessian has eigenvalues from 1 down to 1 / condition.
name: conditioned
n_samples: 200
n_features: 10
condition: 100
noise: 0.1
