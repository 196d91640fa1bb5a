"""python -m tests.benchmarks [NAME ...] runs both sides of each benchmark and prints a table."""

import os
import sys

# Before NumPy is imported: the first two would hold OpenBLAS to another kernel than the processor's own.
for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "MLFLOW_TRACKING_URI"):
    os.environ.pop(setting, None)
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def main(names):
    from pipeline.record.provenance import environment
    from tests.benchmarks import arithmetic, drawn, features, folds, sparse, sweeps, wide
    from tests.helpers import results

    parts = [
        *(sweeps.sweep, sweeps.least_squares, sweeps.logistic, sweeps.one_run, sweeps.scale, sweeps.table),
        *(sweeps.server, sweeps.writers, sweeps.reading, wide.wide, wide.hard, wide.growth, wide.python),
        *(
            arithmetic.jax,
            arithmetic.jax_large,
            arithmetic.jax_shapes,
            drawn.jax_drawn,
            arithmetic.sgd,
            arithmetic.saga,
        ),
        *(sparse.sparse, folds.folds, features.features),
    ]
    benchmarks = {part.__name__: part for part in parts}
    if not set(names) <= set(benchmarks):
        raise SystemExit(f"The benchmarks are: {' '.join(benchmarks)}")
    results(
        "data=classification", "model=logistic,adaline", "optimizer.batch_size=null,9", "stop.max_iter=1"
    )  # compiles
    print(f"{environment()['cpu']}, {environment()['blas']}\n")
    print("| work | gdsweep | the other side | ratio | floor, goal |\n|---|---|---|---|---|")
    for name in names or benchmarks:
        benchmarks[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
