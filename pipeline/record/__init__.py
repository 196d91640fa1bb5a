"""The record of a run: what is written, and reading it back. docs/record.md describes it."""

FORMAT = 1
CONFIG, RESULT, HISTORY = "config.yaml", "result.json", "history.npz"
PROBLEM_TAG = "gdsweep.problem"  # equal where losses are comparable, but for the data's seed
VERSIONS_TAG = "gdsweep.versions"  # digests of the table and the plug-ins, which the params do not show
REACHED_TAG = "gdsweep.reached"
MAX_THETA_METRICS = 100
