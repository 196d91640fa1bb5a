"""The record of a run, to and from MLflow. docs/record.md describes it."""
