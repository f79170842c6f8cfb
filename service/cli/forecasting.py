"""What the commands that use a model share."""

import os
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

if TYPE_CHECKING:
    import pandas as pd

Horizon = Annotated[str | None, Parameter(help="Steps ahead, or a time such as 6h. By default, the run's.")]
Level = Annotated[
    float, Parameter(help="The share of outcomes that the interval should hold; 0.9 by default.")
]


def quiet_tensorflow() -> None:
    """Call before it is imported. Only its environment can stop what it prints as it loads."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # It announces oneDNN at any level of logging, unless that is off.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def rows_of(table: "pd.DataFrame") -> tuple[list[str], list[list[Any]]]:
    """The columns' names and the rows, with times in ISO form."""
    rows = [
        [value.isoformat() if hasattr(value, "isoformat") else value for value in row]
        for row in table.itertuples(index=False)
    ]
    return [str(column) for column in table.columns], rows
