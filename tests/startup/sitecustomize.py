"""Runs as each Python starts that a test starts: looking for garbage takes 40% of MLflow's import and exit."""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
