# The validation loss has not improved for `patience` steps. The best theta is kept.
name: early
patience: 20
best_step: null # the refit gets the median of its folds'
