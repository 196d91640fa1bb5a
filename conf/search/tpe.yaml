# Optuna's TPE sampler, asked for several trials at a time.
name: tpe
trials: 48
metric: auto # the validation score with data.folds, else speed
