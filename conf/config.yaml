# The keys that all options of a group share. Each option's file adds its own.
defaults:
  - _self_
  - init: auto
  - data: regression
  - model: linear
  - optimizer: gd
  - stop: relative
  - search: grid
  - experiment: null
  - override hydra/sweeper: gdsweep

data:
  seed: 0
  standardize: false
  degree: 1
  test_fraction: 0
  folds: null
  fold: null # each in turn

model:
  intercept: true
  l2: 0

optimizer:
  lr: auto # or a number, or one such as 1.9/L
  batch_size: null # all rows
  seed: 0 # shuffles the mini-batches
  schedule: auto # constant; but under lr=auto, step for rmsprop, adam and mini-batches
  decay: auto # 0.5
  decay_steps: auto
  warmup: null

stop:
  max_iter: 20000

search:
  seed: 0

tracking:
  uri: null # MLFLOW_TRACKING_URI, else runs/mlflow.db
  experiment: null # the preset's name, else the dataset's
  series: [loss, gap]
  keep_data: true # copy a table into the store, so that reruns outlive the file
  artifacts: null # where a new experiment in a database server keeps its files
  tags: {} # your own, as in +tracking.tags.owner=lab
  note: null

cluster:
  address: null

force: false
dry_run: false

hydra:
  run:
    dir: '' # jobs have no folders of their own
  output_subdir: null
  sweep:
    dir: runs/outputs/${now:%Y-%m-%d_%H-%M-%S}
  help:
    template: |
      usage: gdsweep run [KEY=VALUE ...] [--config-dir DIR] [--cfg job]

      Runs gradient descent, judges each run against the optimum, and stores it in MLflow.
      Several values make a sweep, with a run for each combination:
        gdsweep run optimizer=gd,momentum optimizer.lr=0.01,0.1 init=normal 'init.seed=range(5)'

        --config-dir DIR         Your own folder of configs and plug-ins.
        --config-name NAME       A main config of your own, in that folder.
        --cfg job                Prints the value of every key, and runs nothing.
        --hydra-help             Lists Hydra's own flags.

      Groups, of which you choose an option, as in optimizer=adam. The options of experiment are
      presets: ready-made runs and sweeps.

      $APP_CONFIG_GROUPS
      Keys, which you set as in optimizer.lr=0.1. null means not set, and auto that gdsweep works it out.
