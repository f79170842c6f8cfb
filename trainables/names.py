"""The networks, optimizers and baselines by name. Imports nothing heavy, so that `--help` can list them."""

from typing import Literal, get_args

# Each is the module of that name in `engine/networks`.
NetworkKind = Literal["lstm", "gru", "cnn"]
NETWORKS: tuple[NetworkKind, ...] = get_args(NetworkKind)

# Each is the function of that name in `engine/optimizers.py`, with Keras's default learning rate.
DEFAULT_RATES = {
    "sgd": 0.01,
    **dict.fromkeys(("rmsprop", "adagrad", "adadelta", "adam", "adamax", "nadam"), 0.001),
}

# The baselines' keys in results, and what a reader is shown for each.
BASELINES = {
    (PERSISTENCE := "persistence"): "persistence",
    (SEASONAL_NAIVE := "seasonal_naive"): "seasonal naive",
    (SEASONAL_NAIVE_DETRENDED := "seasonal_naive_detrended"): "seasonal naive, trend subtracted",
    (SEASONAL_NAIVE_DIVIDED := "seasonal_naive_divided"): "seasonal naive, trend divided out",
    (RIDGE := "ridge"): "ridge",
}
