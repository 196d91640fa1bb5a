"""Hydra configs and overrides, as validated jobs."""
