# The numbers of scikit-learn's make_regression, with every feature informative.
name: regression
n_samples: 100
n_features: 1
noise: 35
