"""What `freshrec evaluate` scores is what the service answers."""

import json
from dataclasses import replace

import numpy as np

from freshrec import Client
from freshrec.evaluate.reading import read_log
from freshrec.settings import load_settings
from ops.product import Product
from recsys.evaluation.protocols import Rules, replay
from recsys.evaluation.run import run
from recsys.evaluation.systems import DEPTH, Served
from tests.recsys.test_evaluation import tastes
from tests.system.conftest import MANUAL, freshrec

VISIT = 8
SETTINGS = "[engine]\nranker_questions = 500\n[engine.models.als]\nfactors = 8\n"


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def first_visit(log):
    """Replays the visit after the first training: a new user, who then has one item, two, and so on."""
    split = replay(log, Rules())
    split = replace(split, **{name: getattr(split, name)[:VISIT] for name in ("questions", "known", "times")})
    assert np.array_equal(split.known, split.trainings[0] + np.arange(VISIT))
    state = split.log.start()
    answers = run(split, state, [Served("default", state, log.config)])["default"]
    return answers.trainings[0], [[split.log.items[item] for item in row] for row in answers.items]


def test_the_scored_lists_are_those_of_the_service(tmp_path, monkeypatch):
    # `after` brings every cached row up to date, where a published list lets one trail a little.
    monkeypatch.setattr("recsys.evaluation.systems.LIVE_TOLERANCE", None)
    described = [{"item": f"{s}-{k}", "categories": [f"shelf {s}"]} for s in range(12) for k in range(16)]
    items = write(tmp_path / "items.jsonl", described)
    (settings := tmp_path / "settings.toml").write_text(SETTINGS)
    for seed in range(1, 9):  # the gate may turn down a model from so small a log
        events = tastes(seed, users=300, length=VISIT)
        file = write(tmp_path / "log.jsonl", events)
        training, scored = first_visit(read_log(file, items, None, load_settings(settings).engine, print))
        if training["promoted"]:
            break
    assert training["promoted"]
    past, visit = events[: training["rows"]], events[training["rows"] :][:VISIT]

    with Product("--data", tmp_path / "data", "--config", settings, env=MANUAL) as product:
        assert freshrec("import", write(file, past), "--items", items, "--url", product.url).returncode == 0
        assert freshrec("train", "--url", product.url).returncode == 0
        assert product.settle()["model"]
        served, receipt = [], None
        with Client(product.url) as client:
            for event in visit:
                listed = client.recommend(event["user"], n=DEPTH, after=receipt)
                served.append([entry.item for entry in listed])
                receipt = client.send([event])
    assert served == scored
