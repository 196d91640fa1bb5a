"""The one path: jobs to batches to results to the store, and the work that starts from a stored run."""
