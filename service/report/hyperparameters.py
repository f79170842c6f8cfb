"""What was searched, what came out best, and what made the difference."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ..records import Candidate
from .blocks import Block, Chart, Section, Table, Text, counted, percent, spelled
from .charts import BLUE, RED, STEPS, bar_chart, chart, log_scale, tick_label
from .importance import FEWEST, Importance, equally_trained, importance_among
from .scores import Score, ScoreAxis, ranked, scored, thinned
from .snapshot import Snapshot
from .space import Dimension, dimensions, option_name, searched_space

_MAX_PANELS, _MAX_DOTS, _MAX_NAMED_OPTIONS, _LEADERS = 12, 200, 8, 10
_LEAST_EXPLAINED = 0.15


def hyperparameters(run: Snapshot) -> Section:
    space, leaders = searched_space(run.spec, run.result), ranked(run.candidates)
    # With repeats, the best is not the one with the lowest loss.
    leaders.sort(key=lambda each: each.id != run.result.get("id"))
    found = importance_among(run.candidates, space)
    shares, best = found.shares if found else {}, leaders[0] if leaders else None
    listed = sorted(dimensions(space), key=lambda each: (not each.searched, -shares.get(each.name, 0)))
    columns = ["name", "range", "best", "importance"][: 4 if shares else 3 if best else 2]
    rows = [
        [
            each.name,
            each.describe(),
            best and (None if (value := each.value(best.config)) is None else spelled(value)),
            percent(shares.get(each.name)),
        ]
        for each in listed
    ]
    blocks: list[Block] = [
        Table("The searched space", columns, [row[: len(columns)] for row in rows], half=bool(shares))
    ]
    if found:
        errors, ticks = list(found.errors.values()), FuncFormatter(lambda share, _: f"{100 * share:.3g}%")
        label = "share of the variance in rank"
        blocks.append(
            bar_chart("Hyperparameter importance", list(shares), list(shares.values()), label, errors, ticks)
        )
    if best:
        searched = [each for each in listed if each.searched]
        blocks += [
            Text(_about(found), "note"),
            *_panels(run, searched, best),
            _leaders(run, searched, leaders),
        ]
    return Section("Hyperparameters", blocks if rows else [])


def _about(found: Importance | None) -> str:
    if not found:
        return f"Importance needs at least {FEWEST} equally trained candidates that differ in their scores."
    about = (
        f"Importance comes from a forest that learns to rank {_group(found.candidates, found.epochs)}: it is "
        "how much worse the forest ranks unseen ones when a hyperparameter is shuffled. Whiskers are "
        f"standard errors. Together the configs explain {found.explained:.0%} of the variance in rank."
    )
    if found.explained < _LEAST_EXPLAINED:
        about += " That is too little to trust their order: it would take more candidates."
    return about


def _group(count: int, epochs: int | None) -> str:
    return counted(count, "candidate") + (f" trained for {counted(epochs, 'epoch')} each" if epochs else "")


def _panels(run: Snapshot, searched: Sequence[Dimension], best: Candidate) -> list[Block]:
    if len(peers := scored(equally_trained(run.candidates))) < 2 or not searched:
        return []
    score = Score.in_report(run)
    axis, dots = ScoreAxis(score, peers), thinned(peers, _MAX_DOTS)
    sample = "a sample of " if len(dots) < len(peers) else ""
    lead = (
        f"Below is the {score.name} against each hyperparameter, for "
        f"{sample}{_group(len(peers), peers[0].epochs)}. The dashed line marks the best candidate's value. "
        f"{axis.note}"
    )
    if len(searched) > _MAX_PANELS:
        lead += f" The first {_MAX_PANELS} hyperparameters are drawn."
    return [Text(lead), *(_panel(each, dots, best, axis) for each in searched[:_MAX_PANELS])]


def _panel(dimension: Dimension, dots: Sequence[Candidate], best: Candidate, axis: ScoreAxis) -> Chart:
    options, entry = dimension.options or [], dimension.entry
    dots = [dot for dot in dots if dimension.position(dot.config) is not None]

    def draw(axes: Axes) -> None:
        places = np.array([dimension.position(dot.config) for dot in dots], float)
        if options:
            places += np.random.default_rng(0).uniform(-0.2, 0.2, len(places))
        axis.scatter(axes, places, dots, color=BLUE)
        if (place := dimension.position(best.config)) is not None:
            axes.axvline(place, color=RED, linestyle="--", linewidth=1)
        if not options:
            # So that the axis spans the whole range, wherever the candidates lie.
            axes.update_datalim([(entry["low"], 1), (entry["high"], 1)], updatey=False)
            whole = isinstance(entry["low"] + entry["high"], int)
            if entry.get("log"):
                log_scale(axes, "x", entry["low"], entry["high"])
            else:
                axes.xaxis.set_major_locator(MaxNLocator(3, integer=whole, steps=STEPS))
        elif len(options) <= _MAX_NAMED_OPTIONS:
            names = [tick_label(option_name(option), 14) for option in options]
            slanted = {"rotation": 35, "ha": "right"} if max(map(len, names)) * len(names) > 18 else {}
            axes.set_xticks(range(len(options)), names, **slanted)
            axes.set_xlim(-0.5, len(options) - 0.5)
        else:
            axes.set_xlabel("place in the list, from 0")
        axis.apply(axes)
        axes.set_ylabel("")

    return chart(dimension.name, draw, size="quarter", height=2.0)


def _leaders(run: Snapshot, searched: Sequence[Dimension], leaders: Sequence[Candidate]) -> Table:
    leaders = leaders[:_LEADERS]
    searched = [each for each in searched if any(each.position(one.config) is not None for one in leaders)]
    score, searched, trained = Score.in_report(run), searched[:_MAX_PANELS], bool(leaders[0].epochs)
    columns = ["candidate", score.name, *["epochs"] * trained, *(each.name for each in searched)]
    rows = [
        [one.id, score(one.loss), *[one.epochs] * trained, *(each.value(one.config) for each in searched)]
        for one in leaders
    ]
    return Table("The best candidates", columns, rows, "The command evotune trials lists them all.", chosen=0)
