"""Random LSTM ensembles, filtered by complexity: Raubitzek and Neubauer, Entropy 23, 1424 (2021)."""
