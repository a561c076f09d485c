"""The models against published figures, on the data sets in TEST_DATA_DIR."""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.baselines.surprise_race import race
from benchmarks.report import markdown
from freshrec import Recommender, read_events, read_items
from freshrec.evaluate.reading import read_log
from freshrec.evaluate.tables import Table
from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.evaluation.comparison import Comparison
from recsys.evaluation.protocols import Rules, holdout, replay
from recsys.evaluation.ratings import cross_validate, folds

# A model, its options, and the RMSE of its counterpart in Surprise's README, on ml-100k and ml-1m.
RATING_MODELS = [
    ("mf", {}, ".934 / .873"),
    ("mf", {"solver": "als"}, ""),
    ("mf", {"solver": "tape"}, ""),
    ("svdpp", {}, ".919 / .862"),
    ("nmf", {}, ".963 / .916"),
    ("svd", {}, ""),
    ("user-knn", {}, ".951 / .929"),
    ("item-knn", {}, ".951 / .929"),
    ("user-knn", {"centred": False}, ".980 / .923"),
    ("item-knn", {"centred": False}, ".980 / .923"),
]
# Chosen on a fifth of gowalla's training rows.
WHOLE_HISTORY = {
    "history": 2000,
    "decay": 1,
    "neighbours": 1000,
    "user_damping": 0.8,
    "query_exponent": 0.7,
    "candidate_exponent": 0.3,
    "shrinkage": 8,
}
_read = partial(read_log, items=None, users=None, config=EngineConfig(), note=partial(print, file=sys.stderr))


def ratings(folder: Path) -> Iterator[Table]:
    labels = [f"{name} {options or ''}".strip() for name, options, _ in RATING_MODELS]
    configs = {
        label: EngineConfig(model=name, models={name: options})
        for label, (name, options, _) in zip(labels, RATING_MODELS, strict=True)
    }
    logs = [_read(folder / name / "events.csv.gz") for name in ("ml-100k", "ml-1m")]
    runs = [cross_validate(log, folds(log, 0), configs, 0) for log in logs]
    rows = [
        [label, *(f"{run[label]['rmse']:.4f}" for run in runs), published]
        for label, (_, _, published) in zip(labels, RATING_MODELS, strict=True)
    ]
    yield Table("Ratings", "RMSE over five folds.", ["Model", "ml-100k", "ml-1m", "Surprise"], rows)


def gowalla(folder: Path) -> Iterator[Table]:
    split = holdout(_read(folder / "gowalla/train.csv.gz", test=folder / "gowalla/test.csv.gz"), Rules())
    rows = []
    for label, options in (("default", {}), ("tuned", WHOLE_HISTORY)):
        summary = Comparison(EngineConfig(models={"related": options}), ["related"]).run(split)
        rows.append([f"related, {label}", f"{summary['related']['recall@20']:.4f}"])
    yield Table("gowalla", "The given split.", ["Model", "Recall@20"], rows)


def gatsby(folder: Path) -> Iterator[Table]:
    events, model = list(read_events(folder / "goodbooks/events.csv.gz")), Recommender()
    model.add_events(events)
    titles = {book["item"]: book["title"] for book in read_items(folder / "goodbooks/items.csv.gz")}
    by_readers = [item for item, _ in Counter(event["item"] for event in events).most_common()]
    ways, best_sellers, rows = ["probability", "related"], set(by_readers[:100]), []
    summary = Comparison(EngineConfig(), ways).run(replay(_read(folder / "goodbooks/events.csv.gz"), Rules()))
    for by in ways:
        listed = [each.item for item in by_readers[100:3000] for each in model.similar(item, by=by)]
        share = sum(item in best_sellers for item in listed) / len(listed)
        rows.append([by, f"{share:.1%}", f"{summary[by]['ndcg@10']:.4f}"])
    caption = "The 100 most-read books' share of the top tens of the books ranked 101 to 3,000."
    yield Table("Best-sellers", caption, ["by", "Share", "NDCG@10 in replay"], rows)
    for title in ("Foundation (", "The Sound and the Fury"):
        book = next(item for item in by_readers if titles[item].startswith(title))
        lists = [[titles[each.item] for each in model.similar(book, by=by, n=5)] for by in ways]
        yield Table(titles[book], "Its neighbours.", ways, [list(row) for row in zip(*lists, strict=True)])


PARTS = {
    "ratings": ratings,
    "surprise": partial(race, name="ml-100k"),
    "gowalla": gowalla,
    "gatsby": gatsby,
    "surprise-1m": partial(race, name="ml-1m"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.published", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in parts if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}: choose from {', '.join(PARTS)}")
    if not (folder := os.environ.get("TEST_DATA_DIR")):
        parser.error("set TEST_DATA_DIR to the folder of data sets")
    try:
        for name in parts:
            for table in PARTS[name](Path(folder)):
                print(markdown(table), flush=True)
    except FreshrecError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
