"""How well models predict ratings: over five seeded folds, or over the rows that a split holds out."""

from collections.abc import Mapping
from time import perf_counter

import numpy as np

from recsys.config import EngineConfig
from recsys.engine import Engine
from recsys.errors import FreshrecError
from recsys.evaluation.log import Log
from recsys.evaluation.metrics import ratio_intervals
from recsys.evaluation.run import Progress
from recsys.evaluation.summary import Figures
from recsys.kernel import Array
from recsys.training.run import train

FOLDS = 5
MEAN = "mean"  # the reference: every rating is predicted as the mean of those learned from


def latest_ratings(log: Log) -> Array:
    """The numbers of the rows that hold a user's latest rating of an item."""
    rated = np.flatnonzero(~np.isnan(log.rows["rating"]))
    newest_first = rated[np.lexsort((log.rows["rating"][rated], log.rows["time"][rated]))[::-1]]
    return np.sort(newest_first[np.unique(log.pairs[newest_first], return_index=True)[1]])


def folds(log: Log, seed: int) -> list[Array]:
    rated = latest_ratings(log)
    if len(rated) < FOLDS:
        raise FreshrecError(
            f"the protocol ratings takes {FOLDS} events with a rating, and there are {len(rated)}"
        )
    return np.array_split(np.random.default_rng(seed).permutation(rated), FOLDS)


def cross_validate(
    log: Log,
    tests: list[Array],
    configs: Mapping[str, EngineConfig],
    seed: int,
    progress: Progress = lambda *_: None,
) -> dict[str, Figures]:
    predictions: dict[str, list[Array]] = {name: [] for name in (*configs, MEAN)}
    seconds = dict.fromkeys(predictions, 0.0)
    for number, test in enumerate(tests):
        # All that the user did with a tested item goes, since an earlier rating would give it away.
        known = log.rows[~np.isin(log.pairs, log.pairs[test])]
        state, asked = log.start(), log.rows[test]
        log.add(state, known)
        predictions[MEAN].append(np.full(len(test), np.nanmean(known["rating"], dtype=np.float64)))
        for name, config in configs.items():
            progress(f"fold {number + 1} of {FOLDS}", sum(map(len, tests[:number])))
            started, engine = perf_counter(), Engine(state, config)
            engine.use(name, train(state, None, config).model)
            predictions[name].append(engine.predict(asked["user"], asked["item"]))
            seconds[name] += perf_counter() - started
    rows = log.rows[np.concatenate(tests)]
    return {
        name: errors(np.concatenate(parts), rows, seed) | {"seconds_per_fold": seconds[name] / FOLDS}
        for name, parts in predictions.items()
    }


def errors(predictions: Array, rows: Array, seed: int) -> Figures:
    misses = predictions.astype(np.float64) - rows["rating"]
    sums = np.column_stack([misses**2, np.abs(misses)])
    squared, absolute = ratio_intervals(sums, np.ones_like(sums), rows["user"], seed)
    return {
        "rmse": float(np.sqrt(sums[:, 0].mean())),
        "mae": float(sums[:, 1].mean()),
        "ratings": len(rows),
        "intervals": {"rmse": np.sqrt(squared).tolist(), "mae": absolute.tolist()},
    }
