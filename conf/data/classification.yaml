# scikit-learn's make_classification, with every feature informative.
name: classification
n_samples: 100
n_features: 2
n_classes: 2
