"""Plain lookups of random known users and items, on one process, and then every other call."""

import json
import subprocess
import time
from pathlib import Path

import httpx
import numpy as np
import redis

from benchmarks.report import BenchmarkError, Figure
from benchmarks.rig import Program, Rig, child, command
from benchmarks.synthetic import item_id, user_id
from freshrec import Client
from ops.server import HOST, free_port, require

SCRIPT = Path(__file__).with_name("paths.lua")
CONNECTIONS = 64
WARM_UP_SECONDS = 1
SECONDS = 8
DRAWS = 200_000
AGAINST = "bare Starlette on Granian with one Redis GET"


def baseline(rig: Rig) -> float:
    users = [user_id(user) for user in _draw(rig, rig.history.users)]
    answer = json.dumps({"items": [{"item": item_id(n), "score": 0.5, "source": "none"} for n in range(10)]})
    stored = dict.fromkeys((f"bare:{user}" for user in users), answer)
    port = free_port()
    args = ("--interface", "asgi", "--host", HOST, "--port", port, "benchmarks.baselines.bare_app:app")
    granian = Program(
        rig.directory, "granian", *args, marker="Started worker", port=port, BASELINE_REDIS=rig.redis.url
    )
    with redis.Redis.from_url(rig.redis.url) as store, granian:
        store.mset(stored)
        rate = _rate(rig, f"http://{granian.address}", [f"/v1/recommendations?user={user}" for user in users])
        store.delete(*stored)
    return rate


def measure(rig: Rig, baseline: float) -> list[Figure]:
    users = [f"/v1/recommendations?user={user_id(user)}" for user in _draw(rig, rig.history.users)]
    items = [f"/v1/similar?item={item_id(item)}" for item in _draw(rig, rig.history.items)]
    figures = [
        Figure(f"Lookups, {name}", _rate(rig, rig.trained.url, paths), "requests/s", baseline, AGAINST)
        for name, paths in [("a user's recommendations", users), ("similar items", items)]
    ]
    figures += [
        Figure(f"Lookups, {name}", _rate(rig, rig.trained.url, paths, SECONDS // 2), "requests/s")
        for name, paths in _other_calls(rig, users[: DRAWS // 10]).items()
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command("train", "--url", rig.trained.url), **quiet):
        time.sleep(WARM_UP_SECONDS + 2)
        training = child(rig.trained, "training")
        rate = _rate(rig, rig.trained.url, users, SECONDS // 2)
        training.kill()  # it fails if the run has ended already
    return [*figures, Figure("Lookups, a user's recommendations while the trainer runs", rate, "requests/s")]


def _other_calls(rig: Rig, users: list[str]) -> dict[str, list[str]]:
    items = [f"&item={item_id(item)}" for item in _draw(rig, rig.history.items)]
    cursor = Client(rig.trained.url).trending(n=10).cursor
    return {
        "with details": [f"{path}&details=true" for path in users],
        "a filter that half pass": [f"{path}&where=price<20" for path in users],
        "a filter that 1 in 500 pass, by a worker": [f"{path}&where=price<1.13" for path in users],
        "a second page": [f"{path}&cursor={cursor}" for path in users],
        "a placement with boosts, a cap and variants": [f"{path}&placement=home" for path in users],
        "a basket of three": [
            f"/v1/recommendations?by=bought{''.join(items[k : k + 3])}" for k in range(len(users))
        ],
        "a user's basket, by a worker": [path + item for path, item in zip(users, items, strict=False)],
        "rank 50 items": [
            path.replace("recommendations", "rank") + "".join(items[k : k + 50])
            for k, path in enumerate(users)
        ],
        "explain": [
            path.replace("recommendations", "explain") + item
            for path, item in zip(users, items, strict=False)
        ],
    }


def _draw(rig: Rig, numbers: np.ndarray) -> list[int]:
    return rig.rng.choice(np.unique(numbers), DRAWS).tolist()


def _rate(rig: Rig, url: str, paths: list[str], seconds: int = SECONDS) -> float:
    # wrk sees only statuses, and empty lists would be quick to serve.
    sample = httpx.get(url + paths[0], trust_env=False)
    if sample.status_code != 200 or not sample.json().get("items", True):
        raise BenchmarkError(f"{paths[0]} answered {sample.status_code}: {sample.text}")
    file = rig.directory / "paths.txt"
    file.write_text("\n".join(paths))
    _wrk(url, file, WARM_UP_SECONDS)
    return _wrk(url, file, seconds)


def _wrk(url: str, paths: Path, seconds: int) -> float:
    wrk = require("wrk", apt="wrk", brew="wrk")
    load = ("-t1", f"-c{CONNECTIONS}", f"-d{seconds}s")
    patience = ("--timeout", "10s")  # every connection queues for one worker in the slowest calls
    command = [wrk, *load, *patience, "-s", SCRIPT, url, "--", paths]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=seconds + 60).stdout
    summary = json.loads(output.splitlines()[-1])
    if summary["refused"] or summary["broken"] or not summary["requests"]:
        first = paths.read_text().partition("\n")[0]
        raise BenchmarkError(f"Not every lookup such as {first} was answered with 200:\n{output}")
    return summary["requests"] / summary["seconds"]
