"""Jobs to results: checks, batches, the batch function, and the places where it runs."""
