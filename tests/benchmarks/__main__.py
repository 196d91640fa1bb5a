"""python -m tests.benchmarks [NAME ...] runs both sides of each benchmark and prints a table."""

import os
import sys

from tests.benchmarks.arithmetic import jax, jax_large, jax_shapes, saga, sgd
from tests.benchmarks.sparse import sparse
from tests.benchmarks.sweeps import least_squares, logistic, one_run, reading, scale, server, sweep, table, writers
from tests.benchmarks.wide import growth, hard, python

ALL = (sweep, least_squares, logistic, one_run, scale, table, server, writers, hard, growth, reading, python)
ALL += (jax, jax_large, jax_shapes, sgd, sparse, saga)

if __name__ == "__main__":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    benchmarks = {benchmark.__name__: benchmark for benchmark in ALL}
    if not set(sys.argv[1:]) <= set(benchmarks):
        raise SystemExit(f"The benchmarks are: {' '.join(benchmarks)}")
    print("| work | gdsweep | the other side | ratio | floor, goal |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
