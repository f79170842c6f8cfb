"""A benchmark of optimizers."""
