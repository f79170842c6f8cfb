"""The report of tuning a user's own code."""

from ...report.blocks import Section, Text, Tiles, last_name, spelled
from ...report.hyperparameters import hyperparameters
from ...report.populations import learning_curves, populations
from ...report.snapshot import Snapshot
from .result import TuneResult

_MAX_TILES = 8


def subject(run: Snapshot) -> str:
    spec = run.spec
    aim = "highest" if spec["mode"] == "max" else "lowest"
    return f"A search for the {aim} {spec['metric']} of {last_name(spec['function'] or spec['builder'])}"


def verdict(run: Snapshot) -> Section:
    result = TuneResult.of(run.result)
    if not (result and result.validation):
        return Section("Verdict", [])
    metrics = {result.metric: result.score, **result.validation}
    caution = (
        "The best of many scores is partly luck. To know what it is worth, test the config on unused data."
    )
    tiles = Tiles([(spelled(value), name) for name, value in metrics.items()][:_MAX_TILES])
    return Section("Verdict", [Text(result.headline()[0], "lead"), tiles, Text(caution, "note")])


SECTIONS = (verdict, hyperparameters, populations, learning_curves)
