"""The names of the metrics that score a run's predictions."""

SCORE_KINDS = ("r2", "accuracy", "auc")  # how those names end
VALIDATED, TESTED = ("val_accuracy", "val_r2"), ("test_accuracy", "test_r2")
HELD_OUT = (*VALIDATED, *TESTED)  # those that choose a winner
SOUGHT = ("val_auc", "val_loss")  # those that do so instead, where a search seeks them


def higher_is_better(metric: str) -> bool:
    return metric.endswith((*SCORE_KINDS, "converged"))
