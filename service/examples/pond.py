"""A simulated pond, whose dissolved oxygen follows photosynthesis, respiration and the air."""

import numpy as np
import pandas as pd

READINGS_A_DAY = 48


def simulate_pond(days: int = 90, seed: int = 0) -> pd.DataFrame:
    """Half-hourly readings, with sensor noise and one outage."""
    rng = np.random.default_rng(seed)
    rows = days * READINGS_A_DAY
    day = np.arange(rows) / READINGS_A_DAY

    def weather(memory_days: float) -> np.ndarray:
        """Noise of unit size that changes over about that many days."""
        rate = 1 / (memory_days * READINGS_A_DAY)
        shocks = pd.Series(np.r_[0, rng.standard_normal(rows - 1)])
        return shocks.ewm(alpha=rate, adjust=False).mean().to_numpy() * np.sqrt(2 / rate)

    cloud = 1 / (1 + np.exp(-1.5 * weather(1.5)))
    turbidity = 6 * np.exp(0.4 * weather(2) + cloud)
    light = np.maximum(0, -np.cos(2 * np.pi * day)) * (1 - 0.7 * cloud) * np.exp(-turbidity / 40)
    temperature = 17 + day / 30 + 1.5 * weather(6) + 1.2 * np.sin(2 * np.pi * (day - 0.4))

    # In mg/L, and mg/L a day.
    saturation = 468 / (31.6 + temperature)
    production = 30 * light * 1.03 ** (temperature - 20)
    respiration = 6 * 1.07 ** (temperature - 20)
    exchange = 1.5 * np.exp(0.4 * weather(0.5))
    oxygen = saturation.copy()
    for row in range(1, rows):
        change = production[row] - respiration[row] + exchange[row] * (saturation[row] - oxygen[row - 1])
        oxygen[row] = max(0, oxygen[row - 1] + change / READINGS_A_DAY)

    def sensor(values: np.ndarray, noise: float) -> np.ndarray:
        return (values + rng.normal(0, noise, rows)).round(2)

    table = pd.DataFrame(
        {
            "time": pd.date_range("2025-04-01", periods=rows, freq="30min"),
            "oxygen": sensor(oxygen, 0.04),
            "temperature": sensor(temperature, 0.05),
            "pH": sensor(7.8 + 0.12 * (oxygen - saturation), 0.02),
            "turbidity": sensor(turbidity, 0.3),
        }
    )
    return table.drop(table.index[rows // 3 : rows // 3 + 10])
