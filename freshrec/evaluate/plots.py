"""The report's plots, as SVG."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from freshrec.evaluate.tables import ACCURACY, ERRORS, Summary, has_lists
from recsys.evaluation.summary import Figures

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555")  # Okabe and Ito's
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "svg.hashsalt": "freshrec",
}


def plots(summary: Summary) -> dict[str, str]:
    """By the title of the table that each illustrates."""
    with rc_context(_STYLE):
        return {title: _svg(figure) for title, figure in _figures(summary)}


def _figures(summary: Summary) -> Iterator[tuple[str, Figure]]:
    if rated := {name: figures for name, figures in summary.items() if "rmse" in figures}:
        figure, axes = _canvas()
        _bars(axes, list(ERRORS.values()), {m: [(f, key) for key in ERRORS] for m, f in rated.items()})
        yield "Rating errors", figure
    if not has_lists(summary):
        return

    figure, axes = _canvas()
    _bars(axes, list(ACCURACY.values()), {m: [(f, key) for key in ACCURACY] for m, f in summary.items()})
    yield "Accuracy", figure

    figure, axes = _canvas()
    labels = list(next(iter(summary.values()))["slices"])
    _bars(
        axes, labels, {m: [(f["slices"][label], "ndcg@10") for label in labels] for m, f in summary.items()}
    )
    axes.set_ylabel("NDCG@10")
    yield "New and known users", figure

    for name, figures in summary.items():
        if "sources" in figures:
            yield f"Sources of {name}", _sources(figures["sources"])
        if "sweep" in figures:
            yield f"Candidates of {name}", _sweep(figures["sweep"])


def _bars(axes: Axes, groups: list[str], series: dict[str, list[tuple[Figures, str]]]) -> None:
    width = 0.8 / len(series)
    for place, (name, cells) in enumerate(series.items()):
        values, errors = _with_errors(cells)
        lefts = np.arange(len(groups)) - 0.4 + width * (place + 0.5)
        axes.bar(lefts, values, width * 0.92, yerr=errors, label=name, color=_COLOURS[place % len(_COLOURS)])
    axes.set_xticks(range(len(groups)), groups)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _sources(sources: dict[str, Figures]) -> Figure:
    figure, axes = _canvas(1 + 0.22 * len(sources))
    names = sorted(sources, key=lambda name: sources[name]["retrieved"])
    for key, label, colour in (
        ("retrieved", "retrieved", _COLOURS[4]),
        ("alone", "by it alone", _COLOURS[0]),
    ):
        axes.barh(names, [sources[name][key] for name in names], label=label, color=colour)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("share of the right answers")
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _sweep(points: list[Figures]) -> Figure:
    figure, axes = _canvas()
    costs = [point["ms_per_list"] for point in points]
    values, errors = _with_errors([(point, "ndcg@10") for point in points])
    axes.errorbar(costs, values, errors, marker="o", color=_COLOURS[0], ecolor="#aaaaaa")
    for point, cost, value in zip(points, costs, values, strict=True):
        axes.annotate(str(point["candidates"]), (cost, value), xytext=(5, 6), textcoords="offset points")
    axes.set(xlabel="milliseconds for a list (each point names its candidates)", ylabel="NDCG@10")
    return figure


def _with_errors(cells: Sequence[tuple[Figures, str]]) -> tuple[list[float], np.ndarray]:
    values = [figures[key] for figures, key in cells]
    lows, highs = np.array([figures["intervals"][key] for figures, key in cells]).T
    return values, np.maximum([values - lows, highs - values], 0)


def _canvas(height: float = 2.8) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, height), layout="constrained")
    return figure, figure.subplots()


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
