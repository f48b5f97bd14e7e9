"""The reports' figures."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from speakerlib.errors import printable
from speakerlib.reporting.tables import Metrics

_DET_TICKS = np.array([0.1, 0.5, 2, 5, 10, 20, 40, 60])
_MOST_LEGEND_ENTRIES = 24
_COLOURS = 10  # In matplotlib's cycle.
_MARKERS = "os^D"

Curves = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def _axes(title: str, x_label: str, y_label: str) -> Any:
    from cycler import cycler
    from matplotlib import rcParamsDefault
    from matplotlib.figure import Figure

    axes = Figure(figsize=(6.2, 4.2), layout="constrained").subplots()
    axes.set_prop_cycle(cycler(linestyle=["-", "--", ":", "-."]) * rcParamsDefault["axes.prop_cycle"])
    axes.set_title(printable(title), parse_math=False)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    return axes


def _finished(axes: Any, handles: list[Any], labels: Sequence[str]) -> Any:
    if len(labels) <= _MOST_LEGEND_ENTRIES:
        shown = [printable(label)[:40] for label in labels]
        legend = axes.figure.legend(handles, shown, loc="outside right upper", fontsize=7, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)  # Labels are the user's text.
    return axes.figure


def line_plot(title: str, x_label: str, y_label: str, curves: Curves, log_x: bool = False) -> Any:
    axes = _axes(title, x_label, y_label)
    handles = [axes.plot(x, y, marker="o", markersize=4)[0] for x, y in curves.values()]
    if log_x:
        from matplotlib.ticker import LogLocator, NullFormatter

        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    elif all(isinstance(value, int) for x, _ in curves.values() for value in x):
        axes.locator_params(axis="x", integer=True)
    return _finished(axes, handles, list(curves))


def error_against_time(results: Sequence[Metrics]) -> Any:
    points = {m["label"]: ([m["seconds"]], [m["eer_percent"]]) for m in results}
    figure = line_plot("Error against time", "Seconds to score the trials", "EER (%)", points, log_x=True)
    drawn = [figure.axes[0].lines, *(legend.get_lines() for legend in figure.legends)]
    for lines in drawn:
        for number, line in enumerate(lines):
            marker = _MARKERS[number // _COLOURS % len(_MARKERS)]  # A new shape each time the colours repeat.
            line.set(marker=marker, markersize=7, linestyle="")
    return figure


def n_best_curves(results: Sequence[Metrics]) -> Any:
    curves = {m["label"]: m["identification"]["n_best_percent"] for m in results}
    ranked = {label: (range(1, len(curve) + 1), curve) for label, curve in curves.items()}
    return line_plot("N-best identification", "N", "Speaker among the N best (%)", ranked)


def det_curves(results: Sequence[Metrics]) -> Any:
    from scipy.special import ndtri

    def deviates(rates: Any) -> np.ndarray:
        return ndtri(np.clip(rates, 1e-6, 1 - 1e-6))

    axes = _axes("DET curves", "False alarms (%)", "Misses (%)")
    handles = [axes.plot(deviates(m["det"]["p_fa"]), deviates(m["det"]["p_miss"]))[0] for m in results]
    ticks = deviates(_DET_TICKS / 100)
    labels = [f"{tick:g}" for tick in _DET_TICKS]
    limits = (ticks[0] - 0.2, ticks[-1] + 0.2)
    axes.set(xticks=ticks, yticks=ticks, xticklabels=labels, yticklabels=labels, xlim=limits, ylim=limits)
    return _finished(axes, handles, [m["label"] for m in results])


def score_histogram(metrics: Metrics) -> Any:
    axes = _axes(f"Scores of {metrics['label']}", "Score", "Share of trials")
    histogram = metrics["histogram"]
    kinds = ("target", "nontarget")
    handles = []
    for number, kind in enumerate(kinds):
        shares = np.array(histogram[kind]) / max(1, sum(histogram[kind]))
        handles.append(axes.stairs(shares, histogram["edges"], fill=True, alpha=0.55, color=f"C{number}"))
    return _finished(axes, handles, kinds)


def rendered(figure: Any, kind: str) -> bytes:
    """As "svg" or "png"."""
    image = io.BytesIO()
    no_stamps = {"Software": None} if kind == "png" else {"Creator": None, "Date": None}
    figure.savefig(image, format=kind, dpi=110, metadata=no_stamps)
    return image.getvalue()
