"""Matplotlib figures as inline SVG. Titles and legends are left to the page, where they can wrap."""

import io
import re
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.artist import Artist, getp
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import Formatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from .blocks import Chart, Key, Size, shortened, spelled

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, RED, GREEN, PINK, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
INK, GREY = "#1f2933", "#8a94a0"
COLOURS = (BLUE, RED, GREEN, PINK, ORANGE, SKY, INK, GREY)

MAX_BARS = 15
STEPS = [1, 2, 5, 10]
_LONGEST_LABEL = 22
_INCHES = {"quarter": [2.4], "half": [4.7], "full": [10.0, 4.4]}
_STYLE = {
    # Users' names are text: a dollar sign starts no formula, and the browser's fonts set every script.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 10,
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.xmargin": 0.02,
    "grid.color": "#e9ecef",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "axes.labelcolor": "#52606d",
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0,
    "path.simplify_threshold": 0.3,
}
# Matplotlib's settings belong to the whole process.
_DRAWING = threading.Lock()


def chart(
    title: str, draw: Callable[[Axes], object], note: str = "", size: Size = "half", height: float = 2.9
) -> Chart:
    """The artists that `draw` labels make the legend."""
    drawings, legend = [], {}
    for width in _INCHES[size]:
        # Ids are made from the salt, and the drawings of a page must not share any.
        settings = _STYLE | {"svg.hashsalt": f"{title}{width}"}
        with _DRAWING, style.context(["default", settings]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure = Figure((width, height), layout="constrained")
            axes = figure.subplots()
            draw(axes)
            drawings.append(_svg(figure))
        legend = {
            label: _key(artist, label)
            for artist, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    return Chart(title, note, size, list(legend.values()), drawings)


def bar_chart(
    title: str,
    names: Sequence[str],
    values: Sequence[float],
    label: str,
    errors: Sequence[float] | None = None,
    ticks: Formatter | None = None,
) -> Chart:
    """Horizontal bars for the first few values, from the top down."""
    count = min(len(names), MAX_BARS)

    def draw(axes: Axes) -> None:
        whiskers = {"ecolor": INK, "elinewidth": 1}
        axes.barh(
            range(count), values[:count], 0.6, xerr=errors and errors[:count], color=BLUE, error_kw=whiskers
        )
        name_rows(axes, names[:count])
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=STEPS))
        if ticks:
            axes.xaxis.set_major_formatter(ticks)
        axes.set_xlabel(label)

    note = f"The first {count} of {len(names):,}." if count < len(names) else ""
    return chart(title, draw, note, height=0.8 + 0.3 * count)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Put names down the side, the first on top."""
    axes.set_yticks(range(len(names)), [tick_label(name, _LONGEST_LABEL) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")


def tick_label(name: str, length: int) -> str:
    return shortened("".join(letter if letter.isprintable() else " " for letter in name), length)


def to_times(times: Sequence[Any]) -> np.ndarray:
    """From ISO times or row numbers."""
    return np.array(times, "datetime64[us]" if isinstance(times[0], str) else float)


def time_axis(axes: Axes, times: np.ndarray) -> None:
    if times.dtype.kind != "M":
        whole_axis(axes, "row")
        return
    locator = AutoDateLocator(minticks=3, maxticks=10 if axes.figure.bbox.width > 600 else 7)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def whole_axis(axes: Axes, label: str) -> None:
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=STEPS, min_n_ticks=1))
    axes.set_xlabel(label)


def log_scale(axes: Axes, which: str, low: float, high: float) -> None:
    """With plain numbers as ticks."""
    axes.set(**{f"{which}scale": "log"})
    axis, decades = getattr(axes, f"{which}axis"), np.log10(high) - np.log10(low)
    subs = (1, 2, 5) if decades < 1.1 else (1, 3) if decades < 1.5 else (1,)
    most = 4 if axes.figure.bbox.width < 300 else 7
    axis.set_major_locator(
        LogLocator(subs=subs, numticks=most) if decades > 0.7 else MaxNLocator(most - 1, steps=STEPS)
    )
    axis.set_major_formatter(FuncFormatter(lambda value, _: spelled(float(value))))
    axis.set_minor_locator(NullLocator())


def floats(values: Any) -> np.ndarray:
    """JSON's nulls become NaN, which a line leaves as a gap."""
    return np.array(values, float)


def spread_over(count: int, most: int) -> np.ndarray:
    """At most `most` places out of `count`, evenly spread, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _key(artist: Artist, label: str) -> Key:
    if not isinstance(artist, Line2D):
        return Key(label, to_hex(np.ravel(getp(artist, "facecolor"))[:4].tolist(), keep_alpha=True), "area")
    line = {"-": "line", "None": "dot"}
    return Key(label, to_hex(artist.get_color()), line.get(str(artist.get_linestyle()), "dashed"))


def _svg(figure: Figure) -> Markup:
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = file.getvalue()
    # Every figure numbers its groups from one. Matplotlib has escaped all text, so only tags can match.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    # A tenth of a point is finer than any screen, and halves the size of a long line.
    svg = re.sub(r'<path d="[^"]*', lambda path: re.sub(r"(\.\d)\d+|\n", r"\1", path[0]), svg)
    return Markup(re.sub(r">\s*\n\s*<", "><", svg))
