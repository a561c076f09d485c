"""Saves a split for another recommender, and reads that recommender's answers.

Ids are written exactly as they are: an escape against spreadsheet formulas would make them other ids.
"""

import csv
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from pathlib import Path

import msgspec
import numpy as np

from freshrec.evaluate.options import check_writable
from freshrec.evaluate.reading import Note
from recsys.errors import FreshrecError
from recsys.evaluation.log import Log
from recsys.evaluation.protocols import Split
from recsys.kernel import Array
from recsys.records.values import iso, quoted

_EVENT_COLUMNS = ("user", "item", "type", "time", "rating")


def question_ids(split: Split) -> list[str]:
    """Each carries a digest of the split, so answers to another split cannot pass for this one's."""
    log, digest = split.log, blake2b(digest_size=4)
    digest.update(msgspec.json.encode([log.users, log.items, split.trainings, split.rules.repeats]))
    for column in (log.rows["user"], log.rows["item"], split.questions, split.known):
        digest.update(column.astype("<i8").tobytes())
    return [f"q{digest.hexdigest()}-{number}" for number in range(1, len(split.questions) + 1)]


def write_split(folder: Path, split: Split, inputs: Sequence[Path | None]) -> None:
    """train-N.csv has the events known at training N, and live.csv those known at the last question."""
    log = split.log
    ends = {f"train-{number}.csv": end for number, end in enumerate(split.trainings, 1)}
    if split.known[-1] > split.trainings[0]:
        ends["live.csv"] = int(split.known[-1])
    questions = zip(
        question_ids(split),
        (log.users[user] for user in split.users.tolist()),
        np.searchsorted(split.trainings, split.known, side="right").tolist(),
        np.searchsorted(log.distinct, split.known).tolist(),
        strict=True,
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("questions.csv", *ends):
            check_writable(folder / name, inputs)
        _write(folder / "questions.csv", ("question", "user", "round", "known"), questions)
        for name, end in ends.items():
            _write(folder / name, _EVENT_COLUMNS, _events(log, log.distinct[log.distinct < end]))
    except OSError as error:
        raise FreshrecError(f"cannot save the split in {folder}: {error.strerror}") from None


def read_baseline(path: Path, split: Split, note: Note) -> dict[int, list[int]]:
    """Item numbers by question, best first. An item that the log lacks still takes up its place."""
    questions = {name: number for number, name in enumerate(question_ids(split))}
    items = {name: number for number, name in enumerate(split.log.items)}
    ranked: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
    for line, question, item, key in _answers(path):
        if question not in questions:
            raise FreshrecError(
                f"{path} line {line}: {quoted(question)} is not a question of this split; "
                "use the files and options that went with --save-split"
            )
        if item not in items and item.strip().removesuffix(".0") in items:  # as a data frame writes them
            item = item.strip().removesuffix(".0")
        ranked[questions[question]].append((key, items.setdefault(item, len(items))))
    if not any(item < len(split.log.items) for entries in ranked.values() for _, item in entries):
        raise FreshrecError(f"{path} recommends no item of this log")
    if strangers := list(items)[len(split.log.items) :]:
        note(f"{path}: {len(strangers):,} of its items are not in the log, such as {quoted(strangers[0])}")
    if missing := len(questions) - len(ranked):
        note(f"{path}: {missing:,} of {len(questions):,} questions have no answer, and count as misses")
    return {
        question: [item for _, item in sorted(entries, key=lambda entry: entry[0])]
        for question, entries in ranked.items()
    }


def _answers(path: Path) -> Iterator[tuple[int, str, str, float]]:
    """Line, question, item and sort key: the rank, else the score negated, else the line."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file, restval="")
            reader.fieldnames = columns = [name.strip().lower() for name in reader.fieldnames or ()]
            if not {"question", "item"} <= set(columns):
                raise FreshrecError(
                    f"{path} needs the columns question and item: "
                    "join your lists to the questions.csv that --save-split writes"
                )
            order = next((name for name in ("rank", "score") if name in columns), None)
            for row in reader:
                if row["item"]:
                    key = _number(row[order], f"{path} line {reader.line_num}") if order else reader.line_num
                    yield (
                        reader.line_num,
                        row["question"].strip(),
                        row["item"],
                        -key if order == "score" else key,
                    )
    except (OSError, UnicodeError, csv.Error) as error:
        raise FreshrecError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _number(text: str, where: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise FreshrecError(f"{where}: {quoted(text)} is not a number")
    return number


def _events(log: Log, numbers: Array) -> Iterator[tuple[str, ...]]:
    rows = log.rows[numbers]
    columns = [rows[name].tolist() for name in _EVENT_COLUMNS]
    for user, item, kind, time, rating, timed in zip(*columns, log.timed[numbers].tolist(), strict=True):
        stars = "" if math.isnan(rating) else f"{rating:.7g}"
        yield log.users[user], log.items[item], log.types[kind], iso(time) if timed else "", stars


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)
