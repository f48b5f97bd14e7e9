"""The reports' figures. They are the size of a paper's column, and still legible in black and white."""

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speakerlib.errors import printable
from speakerlib.reporting.tables import Metrics

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's.
_LINE_STYLES = ("-", "--", "-.", ":", (0, (4, 1, 1, 1, 1, 1)), (0, (8, 2)))
_MARKERS = "os^Dv<>P"
_MOST_CURVES = 16
# Users' text is no formula, whatever their matplotlibrc says.
_AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
_DET_TICKS = np.array([0.001, 0.01, 0.1, 0.5, 2, 5, 10, 20, 40, 60, 80, 95, 99]) / 100

# In inches. matplotlib's own layout would draw every figure twice.
_WIDTH = 4.8
_LEFT = 0.7
_AXES_WIDTH = 3.9
_ABOVE = 0.4
_BELOW = 0.55
_LEGEND_LINE = 0.19
_LINE_CHARACTERS = 50
_LONGEST_LABEL = 140

Curves = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def _wrapped(text: str, width: int = _LINE_CHARACTERS) -> str:
    text = printable(text)
    if len(text) > _LONGEST_LABEL:  # Labels often differ only at their ends.
        text = f"{text[: _LONGEST_LABEL // 2]}...{text[-_LONGEST_LABEL // 2 :]}"
    return textwrap.fill(text, width)


def _style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _LINE_STYLES[number % len(_LINE_STYLES)]}


def _marker(number: int) -> str:
    return _MARKERS[number % len(_MARKERS)]


def _axes(title: str, x_label: str, y_label: str) -> Any:
    from matplotlib.figure import Figure

    axes = Figure().add_axes((0, 0, 1, 1))
    axes.set_title(_wrapped(title, _LINE_CHARACTERS - 4), fontsize=11, pad=9, **_AS_TYPED)
    axes.set_xlabel(printable(x_label), **_AS_TYPED)
    axes.set_ylabel(printable(y_label), **_AS_TYPED)
    axes.tick_params(labelsize=9)
    axes.grid(alpha=0.3)
    return axes


def _finished(axes: Any, handles: Sequence[Any], labels: Sequence[str], axes_height: float = 3.0) -> Any:
    """Returns the figure, which grows to hold its legend below the axes."""
    shown = [_wrapped(label) for label in labels]
    columns = 2 if max(map(len, shown), default=0) < _LINE_CHARACTERS // 2 - 3 else 1
    lines = math.ceil(sum(label.count("\n") + 1 for label in shown) / columns)
    legend_height = _LEGEND_LINE * lines + 0.1
    title_height = _ABOVE + _LEGEND_LINE * axes.get_title().count("\n")
    height = title_height + axes_height + _BELOW + legend_height
    figure = axes.figure
    figure.set_size_inches(_WIDTH, height)
    axes.set_position((_LEFT / _WIDTH, (legend_height + _BELOW) / height, _AXES_WIDTH / _WIDTH, axes_height / height))
    place = {"loc": "upper center", "bbox_to_anchor": (0.52, legend_height / height), "borderaxespad": 0}
    legend = figure.legend(handles, shown, ncols=columns, fontsize=9, frameon=False, handlelength=3, **place)
    for text in legend.get_texts():
        text.set(**_AS_TYPED)
    return figure


def _best(title: str, results: Sequence[Metrics]) -> tuple[str, Sequence[Metrics]]:
    """Returns as many systems as one plot can tell apart, and a title that says so if some are left out."""
    if len(results) <= _MOST_CURVES:
        return title, results
    ranked = sorted(results, key=lambda metrics: metrics.get("eer_percent", math.inf))
    return f"{title}: the {_MOST_CURVES} best of {len(results)}", ranked[:_MOST_CURVES]


def _log_x(axes: Any) -> None:
    from matplotlib.ticker import LogLocator, NullFormatter

    low, high = axes.dataLim.intervalx
    axes.set_xscale("log")
    if 0 < low <= high:
        axes.set_xlim(low / 1.7, high * 1.7)  # So that some tick lies in view.
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def line_plot(title: str, x_label: str, y_label: str, curves: Curves, log_x: bool = False) -> Any:
    """Returns a figure of curves. A y axis whose label holds a percent sign stays between 0 and 100."""
    axes = _axes(title, x_label, y_label)
    handles = [
        axes.plot(x, y, marker=_marker(number), markersize=5, clip_on=False, **_style(number))[0]
        for number, (x, y) in enumerate(curves.values())
    ]
    if log_x:
        _log_x(axes)
    elif all(isinstance(value, int) for x, _ in curves.values() for value in x):
        axes.locator_params(axis="x", integer=True)
    if "%" in y_label:
        axes.set_ylim(np.clip(axes.get_ylim(), 0, 100))
    return _finished(axes, handles, list(curves))


def error_against_time(results: Sequence[Metrics]) -> Any:
    title, results = _best("Error against time", results)
    points = {metrics["label"]: ([metrics["seconds"]], [metrics["eer_percent"]]) for metrics in results}
    figure = line_plot(title, "Seconds to score the trials", "EER (%)", points, log_x=True)
    [axes] = figure.axes
    axes.set_ylim(0, np.clip(1.15 * max(metrics["eer_percent"] for metrics in results), 1, 100))
    for line in (*axes.lines, *figure.legends[0].get_lines()):
        line.set(markersize=7, linestyle="")
    return figure


def n_best_curves(results: Sequence[Metrics]) -> Any:
    title, results = _best("N-best identification", results)
    curves = {metrics["label"]: metrics["identification"]["n_best_percent"] for metrics in results}
    ranked = {label: (range(1, len(curve) + 1), curve) for label, curve in curves.items()}
    return line_plot(title, "N", "Speaker among the N best (%)", ranked)


def _det_ticks(results: Sequence[Metrics]) -> np.ndarray:
    """Returns ticks from 0.1%, if the trials can measure that, to 40%, and further to take in the marked points."""
    marked = np.array([[metrics["eer_percent"] / 100, *metrics["min_dcf_point"].values()] for metrics in results])
    marked = marked[(marked > 0) & (marked < 1)]
    measurable = 2 / max(metrics["trials"] for metrics in results)
    lowest = min(max(measurable, 0.001), marked.min(initial=0.03) / 1.5)
    highest = marked.max(initial=0.3)
    first = max(0, int(np.searchsorted(_DET_TICKS, lowest, side="right")) - 1)
    return _DET_TICKS[first : np.searchsorted(_DET_TICKS, highest, side="right") + 1]


def det_curves(results: Sequence[Metrics]) -> Any:
    """Returns the DET plot. Rates below the axes, such as 0, are drawn on their edge."""
    from matplotlib.lines import Line2D
    from scipy.special import ndtri

    title, results = _best("DET curves", results)
    ticks = _det_ticks(results)

    def deviates(rates: Any, highest: float = ticks[-1]) -> np.ndarray:
        return ndtri(np.clip(rates, ticks[0], highest))

    axes = _axes(title, "False alarms (%)", "Misses (%)")
    places = deviates(ticks)
    names = [f"{100 * tick:g}" for tick in ticks]
    limits = (places[0], places[-1])
    axes.set(xticks=places, yticks=places, xticklabels=names, yticklabels=names, xlim=limits, ylim=limits)
    axes.plot(limits, limits, color="0.8", linewidth=0.8)
    at_eer: dict[str, Any] = {"marker": "o", "linestyle": "", "clip_on": False, "zorder": 4}
    at_min_dcf = at_eer | {"marker": "D", "markerfacecolor": "white", "zorder": 3}
    handles = []
    labels = []
    for number, metrics in enumerate(results):
        curve = metrics["det"]
        cheapest = metrics["min_dcf_point"]
        eer = deviates(metrics["eer_percent"] / 100)
        x, y = (deviates(curve[rate], highest=0.9999) for rate in ("p_fa", "p_miss"))
        [line] = axes.plot(x, y, **_style(number))
        axes.plot(eer, eer, color=line.get_color(), **at_eer)
        axes.plot(deviates(cheapest["p_fa"]), deviates(cheapest["p_miss"]), color=line.get_color(), **at_min_dcf)
        handles.append(line)
        labels.append(metrics["label"] if metrics["eer_percent"] else f"{metrics['label']} (no errors)")
    marks = [Line2D([], [], color="0.3", **mark) for mark in (at_eer, at_min_dcf)]
    axes.legend(marks, ["EER", "minDCF"], loc="upper right", fontsize=9, handletextpad=0.2)
    return _finished(axes, handles, labels, axes_height=_AXES_WIDTH)


def score_histogram(metrics: Metrics) -> Any:
    axes = _axes(f"Scores of {metrics['label']}", "Score", "Share of trials (%)")
    histogram = metrics["histogram"]
    kinds = {"target": "same speaker", "nontarget": "different speakers"}
    handles = []
    for colour, kind in zip(_COLOURS, kinds, strict=False):
        shares = 100 * np.array(histogram[kind]) / max(1, sum(histogram[kind]))
        handles.append(axes.stairs(shares, histogram["edges"], fill=True, alpha=0.55, color=colour))
    axes.set_ylim(np.clip(axes.get_ylim(), 0, 100))
    return _finished(axes, handles, list(kinds.values()), axes_height=2.2)


def rendered(figure: Any, kind: str) -> bytes:
    """Returns the figure as "svg", "png" or "pdf", with no date, so that equal results give equal files."""
    from matplotlib import rc_context

    no_stamps = {"png": ["Software"], "svg": ["Creator", "Date"], "pdf": ["Creator", "CreationDate"]}[kind]
    image = io.BytesIO()
    # A browser has fonts for any script, and publishers refuse the Type 3 fonts that matplotlib would embed.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "pdf.fonttype": 42}):
        figure.savefig(image, format=kind, dpi=150, metadata=dict.fromkeys(no_stamps))
    return image.getvalue()
