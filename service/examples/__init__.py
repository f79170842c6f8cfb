"""Example series to try evotune on.

`seattle_weather.csv` is the daily weather at Seattle from 2012 to 2015: public-domain records of NOAA, as
prepared by the vega-datasets project.
"""

from importlib.resources import files
from pathlib import Path

from ...trainables.errors import InputError


def write_example(name: str, path: Path) -> None:
    """Write "weather" (measured) or "oxygen" (simulated) as CSV. An existing file is never replaced."""
    if name == "weather":
        text = files(__name__).joinpath("seattle_weather.csv").read_text()
    elif name == "oxygen":
        from .pond import simulate_pond

        text = "# Simulated by evotune: these are not measurements.\n" + simulate_pond().to_csv(index=False)
    else:
        raise InputError(f"There is no example {name!r}; choose oxygen or weather.")
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists already. Give another file name.")
    path.write_bytes(text.encode())
