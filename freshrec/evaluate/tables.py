"""A summary as tables of text, which the terminal, the report and the benchmark all show."""

from collections.abc import Mapping
from typing import NamedTuple

from recsys.evaluation.summary import NO_EVENTS, Figures

ACCURACY = {"ndcg@10": "NDCG@10", "hr@10": "Hit rate@10", "recall@20": "Recall@20"}
ERRORS = {"rmse": "RMSE", "mae": "MAE"}
VARIETY = {"coverage": "Coverage", "best_seller_share": "Best-sellers"}
Summary = Mapping[str, Figures]


class Table(NamedTuple):
    title: str
    caption: str
    head: list[str]
    rows: list[list[str]]


def tables(summary: Summary) -> list[Table]:
    """Those that have rows."""
    if not has_lists(summary):
        return [_errors(summary)]
    references = dict.fromkeys(other for figures in summary.values() for other in figures["versus"])
    found = [
        _means(summary, "Accuracy", "How high the items that users went on to choose were listed.", ACCURACY),
        _errors(summary),
        *(_differences(summary, other) for other in references),
        _means(
            summary,
            "Variety",
            "The share of all items that some top 10 shows, and the share of places that best-sellers fill.",
            VARIETY,
        ),
        _slices(summary, "New and known users", "NDCG@10", "ndcg@10", ["new users", "known users"]),
        _slices(
            summary,
            "Within a visit",
            "A gap of 30 minutes ends a visit. NDCG@10",
            "ndcg@10",
            ["first of a visit", "later in a visit"],
        ),
        _slices(summary, "New items", "Hit rate@10", "hr@10", [NO_EVENTS]),
        *(_sources(name, figures) for name, figures in summary.items() if "sources" in figures),
        *(_sweep(name, figures["sweep"]) for name, figures in summary.items() if "sweep" in figures),
        _costs(summary),
    ]
    return [table for table in found if table.rows]


def has_lists(summary: Summary) -> bool:
    return all("ndcg@10" in figures for figures in summary.values())


def verdicts(summary: Summary) -> list[str]:
    """A sentence for each paired comparison of NDCG@10."""
    sentences, compared = [], set()
    for name, figures in summary.items():
        for other, difference in figures.get("versus", {}).items():
            if (other, name) in compared:
                continue
            compared.add((name, other))
            low, high = difference["intervals"]["ndcg@10"]
            word = "is better than" if low > 0 else "is worse than" if high < 0 else "cannot be told from"
            scores = f"{figures['ndcg@10']:.4f} against {summary[other]['ndcg@10']:.4f}"
            sentences.append(f"{name} {word} {other}: NDCG@10 {scores}.")
    return sentences


def _cell(figures: Figures, key: str, form: str = ".4f") -> str:
    low, high = figures["intervals"][key]
    return f"{figures[key]:{form}} [{low:{form}}, {high:{form}}]"


def _means(summary: Summary, title: str, caption: str, columns: Mapping[str, str]) -> Table:
    form = ".1%" if columns is VARIETY else ".4f"
    rows = [[name, *(_cell(figures, key, form) for key in columns)] for name, figures in summary.items()]
    return Table(title, f"{caption} Brackets hold 95% intervals.", ["Model", *columns.values()], rows)


def _errors(summary: Summary) -> Table:
    rated = {name: figures for name, figures in summary.items() if "rmse" in figures}
    return _means(rated, "Rating errors", "How far predicted ratings lie from the true ones.", ERRORS)


def _differences(summary: Summary, other: str) -> Table:
    rows = [
        [name, *(_cell(figures["versus"][other], key, "+.4f") for key in ACCURACY)]
        for name, figures in summary.items()
        if other in figures["versus"]
    ]
    caption = "On the same questions. An interval that holds 0 may be noise."
    return Table(f"Difference from {other}", caption, ["Model", *ACCURACY.values()], rows)


def _slices(summary: Summary, title: str, caption: str, key: str, labels: list[str]) -> Table:
    present = next(iter(summary.values()))["slices"]
    labels = [label for label in labels if label in present]
    head = ["Model", *(f"{label.capitalize()} ({present[label]['questions']:,})" for label in labels)]
    rows = [
        [name, *(_cell(figures["slices"][label], key) for label in labels)]
        for name, figures in summary.items()
    ]
    return Table(title, f"{caption}; each heading counts its questions.", head, rows if labels else [])


def _sources(name: str, figures: Figures) -> Table:
    rows = [
        [source, f"{shares['retrieved']:.1%}", f"{shares['alone']:.1%}"]
        for source, shares in figures["sources"].items()
    ]
    rows.append(["any source", f"{figures['candidate_recall']:.1%}", ""])
    caption = (
        "The share of the right answers that each retrieved, "
        f"among {figures['candidates_per_list']:.0f} candidates for a list."
    )
    return Table(f"Sources of {name}", caption, ["Source", "Retrieved", "By it alone"], rows)


def _sweep(name: str, points: list[Figures]) -> Table:
    rows = [
        [
            str(point["candidates"]),
            f"{point['candidate_recall']:.1%}" if "candidate_recall" in point else "",
            _cell(point, "ndcg@10"),
            f"{point['ms_per_list']:.2f}",
        ]
        for point in points
    ]
    head = ["Candidates", "Retrieved", "NDCG@10", "ms a list"]
    return Table(f"Candidates of {name}", "Accuracy against cost, with one trained model.", head, rows)


def _costs(summary: Summary) -> Table:
    rows = [
        [
            name,
            f"{figures['ms_per_list']:.2f}",
            ", ".join(
                f"{run['seconds']:.1f}{'' if run.get('promoted', True) else '*'}"
                for run in figures["trainings"]
            ),
        ]
        for name, figures in summary.items()
        if figures["ms_per_list"] is not None
    ]
    caption = "The median time for a list, and each training run's. A * marks a run that was not promoted."
    return Table("Cost", caption, ["Model", "ms a list", "Training, seconds"], rows)
