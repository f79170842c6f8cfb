"""The paper's comparison: Nadam alone, DE alone and Nadam–DE, at the same number of epochs in all."""

import tempfile

import numpy as np
from harness import SERIES, columns, evotune, header, parser, row

METHODS = {"Nadam alone": ["--population", 0], "DE alone": ["--nadam", 0], "Nadam–DE": []}


def main():
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--trials", type=int, default=60)
    options.add_argument("--epochs", type=int, default=10)
    options.add_argument("--only", nargs="+", choices=METHODS, default=list(METHODS))
    options = options.parse_args()
    search = [
        "search",
        options.data / "series" / SERIES["Lynchburg"][0],
        *columns("Lynchburg"),
        "--preset",
        "paper",
    ]
    search += ["--trials", options.trials, "--epochs", options.epochs]

    header("", "validation MSE", "test MSE", "test MSE over persistence's")
    with tempfile.TemporaryDirectory() as home:
        for method in options.only:
            runs = [
                evotune(home, *search, *METHODS[method], "--seed", seed)[1] for seed in range(options.seeds)
            ]
            validation, test = (
                np.array([run[part]["mse"] for run in runs]) for part in ("validation", "test")
            )
            ratio = test / runs[0]["baselines"]["persistence"]["test"]["mse"]
            row(method, *(f"{x.mean():.3g} ({x.min():.3g}–{x.max():.3g})" for x in (validation, test, ratio)))


if __name__ == "__main__":
    main()
