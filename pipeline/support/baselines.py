"""A run's scores in words, each beside that of a model which knows only the training rows' targets."""

from collections.abc import Mapping

BASELINES = {
    "accuracy": "always predicting the commonest class",
    "r2": "always predicting the mean",
    "auc": "chance",
    "loss": "a constant prediction",
}
ROWS = {"": "training", "val_": "validation", "test_": "test"}  # by how their scores' names begin
ROUNDING = 1e-9


def baseline_name(score: str) -> str:
    return f"baseline_{score}"


def score_lines(metrics: Mapping[str, float]) -> list[str]:
    """An older record has no baselines, and a plug-in's loss has none."""
    lines = []
    for name, words in {rows + kind: words for rows in ROWS for kind, words in BASELINES.items()}.items():
        if name in metrics:
            baseline = metrics.get(baseline_name(name))
            lines.append(
                f"{name}={metrics[name]:.7g}" + ("" if baseline is None else f", against {baseline:.4g} for {words}")
            )
    return lines


def no_better(metrics: Mapping[str, float]) -> str:
    """A sentence where the main score does not beat its baseline: on held-out rows, if there are any."""
    for rows, kind in ((rows, kind) for rows in reversed(ROWS) for kind in ("accuracy", "r2")):
        lead = metrics.get(rows + kind, float("nan")) - metrics.get(baseline_name(rows + kind), float("nan"))
        if lead > ROUNDING:
            break
        if lead <= ROUNDING:  # and so not NaN
            return f"On the {ROWS[rows]} rows it is no better than {BASELINES[kind]}."
    return ""
