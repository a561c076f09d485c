"""Accuracy on public data sets: `default`, each of its sources alone, and implicit's models, in one pass."""

import argparse
import os
import sys
import time
from pathlib import Path

from msgspec.structs import replace

from benchmarks.baselines.libraries import GRIDS, WHOLE, Library
from benchmarks.report import markdown
from freshrec.evaluate.reading import read_log
from freshrec.evaluate.tables import tables
from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.evaluation.metrics import accuracy
from recsys.evaluation.protocols import Rules, Split, protocol_named
from recsys.evaluation.run import Answers, run
from recsys.evaluation.summary import summarise
from recsys.evaluation.systems import Served, System, Variant
from recsys.registry import MODELS, SOURCES
from recsys.state.state import State

DATA_SETS = {
    "ml-100k": "replay",
    "online-retail": "replay",
    "movietweetings": "replay",
    "goodbooks": "replay",
    "amazon-beauty": "leave-one-out",
}
DEFAULT = EngineConfig()


def main() -> None:
    usual = [DEFAULT.model, *dict.fromkeys(source.model for source in SOURCES), *GRIDS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data_sets", nargs="*", metavar="DATASET", help=f"of {', '.join(DATA_SETS)}")
    parser.add_argument("--only", nargs="+", metavar="NAME", choices=[DEFAULT.model, *MODELS, *GRIDS])
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.data_sets if name not in DATA_SETS]:
        parser.error(f"there is no data set {unknown[0]!r}: choose from {', '.join(DATA_SETS)}")
    if not (folder := os.environ.get("TEST_DATA_DIR")):
        parser.error("set TEST_DATA_DIR to the folder of data sets")
    try:
        for name in arguments.data_sets or DATA_SETS:
            measure(Path(folder, name), DATA_SETS[name], list(dict.fromkeys(arguments.only or usual)))
    except FreshrecError as error:
        sys.exit(str(error))


def measure(folder: Path, protocol: str, names: list[str]) -> None:
    started, cpu = time.perf_counter(), time.process_time()
    items, users = (
        path if path.exists() else None for path in (folder / "items.csv.gz", folder / "users.csv.gz")
    )
    log = read_log(folder / "events.csv.gz", items, users, DEFAULT, lambda note: print(note, file=sys.stderr))
    split = protocol_named(protocol)(log, Rules())
    state = split.log.start()
    results = _best_of_grids(split, run(split, state, _systems(state, names)))
    rivals = [name for name in results if name.partition(":")[0] in GRIDS]
    sources = [name for name in results if name in MODELS]
    references = [_best(split, results, group) for group in (rivals, sources) if group]
    summary = summarise(split, results, references)
    print(f"\n## {folder.name}: {protocol}, {len(split.questions):,} questions")
    for table in tables(summary):
        print(markdown(table))
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"\nIn all: {seconds:.0f} s, and {cpu:.0f} s of this process's CPU time.", flush=True)


def _systems(state: State, names: list[str]) -> list[System]:
    default = Served(DEFAULT.model, state, DEFAULT) if DEFAULT.model in names else None
    systems: list[System] = [default] if default else []
    sources = {source.model for source in SOURCES}
    for name in names:
        if name in GRIDS:
            systems.append(Library(name, state))
        elif default and name in sources:
            systems.append(Variant(name, state, replace(DEFAULT, model=name), default, promoted_only=False))
        elif name in MODELS:
            systems.append(Served(name, state, replace(DEFAULT, model=name)))
    return systems


def _best_of_grids(split: Split, results: dict[str, Answers]) -> dict[str, Answers]:
    """Keeps each library's best with the whole history and with the last few items, chosen on the answers."""
    kept = {name: answers for name, answers in results.items() if name.partition(":")[0] not in GRIDS}
    for library in GRIDS:
        for whole in (True, False):
            if grid := [name for name in results if name.startswith(library) and (WHOLE in name) == whole]:
                best = _best(split, results, grid)
                kept[best] = results[best]
    return kept


def _best(split: Split, results: dict[str, Answers], names: list[str]) -> str:
    return max(names, key=lambda name: accuracy(*split.judge(results[name].items))["ndcg@10"].mean())


if __name__ == "__main__":
    main()
