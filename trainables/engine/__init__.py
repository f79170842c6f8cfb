"""The compiled training loop, with its networks and optimizers."""
