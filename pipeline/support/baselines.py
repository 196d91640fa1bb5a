"""A run's scores in words, each beside that of a model which knows only the training rows' targets."""

from collections.abc import Mapping
from typing import Any

BASELINES = {
    "accuracy": "always predicting the commonest class",
    "r2": "always predicting the mean",
    "auc": "chance",
    "loss": "a constant prediction",
}
ROWS = {"": "training", "val_": "validation", "test_": "test"}  # by how their scores' names begin
ROUNDING = 1e-9
RISEN, APART = 1.1, 1.25  # an overfit's held-out loss, as a multiple of its lowest and of the training loss


def baseline_name(score: str) -> str:
    return f"baseline_{score}"


def baseline_words(score: str) -> str:
    return BASELINES[score.rpartition("_")[2]]


def against(score: str, metrics: Mapping[str, float]) -> str:
    """What follows a score's value. An older record has no baselines, and a plug-in's loss has none."""
    baseline = metrics.get(baseline_name(score))
    return "" if baseline is None else f", against {baseline:.4g} for {baseline_words(score)}"


def score_lines(metrics: Mapping[str, float]) -> list[str]:
    names = [rows + kind for rows in ROWS for kind in BASELINES]
    return [f"{name}={metrics[name]:.7g}{against(name, metrics)}" for name in names if name in metrics]


def warnings_on(metrics: Mapping[str, float], curves: Mapping[str, Any]) -> list[str]:
    """Sentences on what no status shows, since a run may converge to a model that is of no use."""
    return [sentence for sentence in (no_better(metrics), _overfitting(curves)) if sentence]


def no_better(metrics: Mapping[str, float], model: str = "it") -> str:
    """A sentence, where the main score does not beat its baseline: on held-out rows, if there are any."""
    names = [(rows, rows + kind) for rows in reversed(ROWS) for kind in ("accuracy", "r2")]
    rows, name = next(((rows, name) for rows, name in names if baseline_name(name) in metrics), ("", ""))
    if not name or metrics.get(name, float("inf")) > metrics[baseline_name(name)] + ROUNDING:
        return ""
    return f"On the {ROWS[rows]} rows {model} is no better than {baseline_words(name)}."


def _overfitting(curves: Mapping[str, Any]) -> str:
    for rows in (rows for rows in ROWS if rows and f"{rows}loss" in curves):
        loss, held_out = curves["loss"], curves[f"{rows}loss"]
        lowest = int(held_out.argmin())
        if held_out[-1] > max(RISEN * held_out[lowest], APART * loss[-1]) and 0 <= loss[-1] < loss[lowest]:
            rise = f"{ROWS[rows]} loss rose from {held_out[lowest]:.4g} at step {lowest:,} to {held_out[-1]:.4g}"
            remedy = "Try more model.l2, or stop=early with data.folds."
            return f"The {rise} while the training loss fell, which is overfitting. {remedy}"
    return ""
