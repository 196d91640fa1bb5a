"""The optimizers of Optax and PyTorch, from the YAML that Hydra would instantiate."""
