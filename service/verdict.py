"""Whether a model has shown skill, in words. Only a verdict that it has holds the word "beats"."""

from collections.abc import Mapping

from ..trainables.names import BASELINES, PERSISTENCE, SEASONAL_NAIVE

# The one-sided p-value under which a difference counts as shown.
SIGNIFICANCE = 0.025


def rivals(baselines: Mapping[str, float]) -> list[str]:
    """The baselines that users know, by ascending MSE. Without a season, they are the same one."""
    distinct = {baselines[name]: name for name in (SEASONAL_NAIVE, PERSISTENCE) if name in baselines}
    return [distinct[mse] for mse in sorted(distinct)]


def verdict(
    rows: str, mse: float, baselines: Mapping[str, float], tests: Mapping[str, Mapping[str, float]]
) -> str:
    """Against the baselines that users know, by their MSE and by the p-values of `baselines.skill`.

    Skill needs both of them beaten. Without p-values, no claim is made.
    """
    names = rivals(baselines)

    def against(name: str) -> str:
        theirs = baselines[name]
        if not theirs:
            return f"{mse:.3g} against 0 for {BASELINES[name]}"
        change = min(1 - mse / theirs, 0.99)
        return f"{abs(change):.0%} {'below' if change >= 0 else 'above'} that of {BASELINES[name]}"

    figures = f"its MSE is {' and '.join(map(against, names))}"
    if not tests:
        return f"The model's skill has not been tested. On the {rows} rows {figures}."
    unbeaten = [name for name in names if mse >= baselines[name] or tests[name]["better"] >= SIGNIFICANCE]
    if not unbeaten:
        beaten = " and ".join(BASELINES[name] for name in names)
        return f"On the {rows} rows the model beats {beaten}: {figures}."
    rival = unbeaten[0]
    if mse > baselines[rival] and tests[rival]["worse"] < SIGNIFICANCE:
        return f"On the {rows} rows the model loses to {BASELINES[rival]}: {figures}."
    return (
        f"The {rows} rows do not show that the model is better than {BASELINES[rival]}: {figures}, which "
        "chance could explain in this many rows."
    )
