"""Plots the latest run of each size on Kafka and Redis: `python -m benchmarks.growth`."""

import json
from pathlib import Path

from benchmarks.report import Figure
from benchmarks.synthetic import SIZES

ROOT = Path(__file__).parents[1]
KEPT = ROOT / ".bench"
PLOTTED = {
    "Retraining everything from nothing": "Retraining",
    "Starting from a snapshot, until ready": "Start from a snapshot",
    "A worker's memory": "A worker's memory",
    "Retrieval and ranking on one core, row cache filled": "Ranking on one core",
    "freshrec verify": "verify",
    "freshrec export": "export",
}


def keep(size: str, figures: list[Figure]) -> None:
    KEPT.mkdir(exist_ok=True)
    latest = _kept(size) | {figure.name: [figure.value, figure.unit] for figure in figures}
    (KEPT / f"{size}.json").write_text(json.dumps(latest))


def _kept(size: str) -> dict[str, list]:
    path = KEPT / f"{size}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def plot() -> None:
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas((9, 5), layout="constrained")
    for axes, (name, title) in zip(canvas.subplots(2, 3).flat, PLOTTED.items(), strict=True):
        points = {size.events: found for label, size in SIZES.items() if (found := _kept(label).get(name))}
        values = [value for value, _ in points.values()]
        axes.loglog(list(points), values, "o-", color="#0b7d59")
        for events, (value, unit) in points.items():
            text = f"{value:,.{int(value < 10)}f} {unit}"
            axes.annotate(text, (events, value), (0, 7), textcoords="offset points", ha="center", size=8)
        middle = (min(values) * max(values)) ** 0.5  # one scale for all, so that slopes compare
        axes.set(title=title, xlim=(6e4, 6e7), ylim=(middle / 20, middle * 20), yticks=[])
        axes.set_xticks(
            [size.events for size in SIZES.values()], [f"{s.events / 1e6:g} M" for s in SIZES.values()]
        )
        axes.minorticks_off()
        axes.spines[["top", "right", "left"]].set_visible(False)
    canvas.supxlabel(
        "Events, with a tenth as many users and a hundredth as many items. Both axes are logarithmic.", size=9
    )
    canvas.savefig(ROOT / "docs" / "growth.png", dpi=110)


if __name__ == "__main__":
    plot()
