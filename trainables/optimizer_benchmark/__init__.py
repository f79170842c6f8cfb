"""One network under several optimizers: Singh and Rawat, IJITCS 15(6) (2023)."""
