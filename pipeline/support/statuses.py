"""What can become of a run. docs/statuses.md defines each."""

STATUSES = ("converged", "early_stop", "max_iter", "stalled", "diverged", "failed")  # from the best to the worst
ENDED_WELL = ("converged", "early_stop")
WRECKED = ("diverged", "failed")  # such a run's theta is of no use
