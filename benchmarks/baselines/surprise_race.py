"""Fitting and predicting beside Surprise, each with its default settings, through its Python interface."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import surprise

from freshrec import Recommender
from freshrec.evaluate.tables import Table

RIVALS = [
    ("mf", {}, surprise.SVD, {}),
    ("svdpp", {}, surprise.SVDpp, {"cache_ratings": True}),  # its faster way
    ("nmf", {}, surprise.NMF, {}),
    ("user-knn", {}, surprise.KNNWithMeans, {"verbose": False}),
    ("item-knn", {}, surprise.KNNWithMeans, {"verbose": False, "sim_options": {"user_based": False}}),
    ("user-knn", {"centred": False}, surprise.KNNBasic, {"verbose": False}),
]


def race(folder: Path, name: str) -> Iterator[Table]:
    frame = pd.read_csv(folder / name / "events.csv.gz", usecols=["user", "item", "rating"])
    test = frame[["user", "item", "rating"]].sample(frac=0.2, random_state=0)
    train = frame[["user", "item", "rating"]].drop(test.index)
    trainset = surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset()
    testset, rows = list(test.itertuples(index=False, name=None)), []
    for model, options, rival, rival_options in RIVALS:
        _ours(model, options, train[:1000], test[:10])  # loads the compiled kernels
        seconds, guesses = _ours(model, options, train, test)
        began = time.perf_counter()
        predictions = rival(**rival_options).fit(trainset).test(testset)
        theirs = time.perf_counter() - began
        errors = [
            np.sqrt(np.mean((test["rating"] - each) ** 2)) for each in (guesses, [p.est for p in predictions])
        ]
        label = f"{model} {options or ''}".strip()
        rows.append(
            [label, f"{seconds:.2f} s", f"{rival.__name__}: {theirs:.2f} s", f"{theirs / seconds:.1f}×"]
        )
        rows[-1] += [f"{error:.3f}" for error in errors]
    head = ["Model", "freshrec", "Surprise", "Ratio", "RMSE", "Surprise's"]
    yield Table(f"Speed on {name}", "Fit on 80% and predict the rest; loading is not timed.", head, rows)


def _ours(model: str, options: dict[str, Any], train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, Any]:
    recommender = Recommender(model=model, models={model: options})
    recommender.add_events(train)
    began = time.perf_counter()
    recommender.train()
    guesses = recommender.predict(test["user"], test["item"])
    return time.perf_counter() - began, guesses
