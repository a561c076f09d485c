"""A seeded fault run: streams events while things break, and then checks that none was lost or doubled."""

import argparse
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos.faults import FAULTS, TOPIC, Deployment, freeze_worker, kill_worker
from tests.chaos.traffic import Traffic

_SETTLE_SECONDS = 180
_SAMPLE = 40


def schedule(count, rng):
    """Every kind in turn, in a new order each time round, with workers hit most."""
    faults = []
    while len(faults) < count:
        round_ = FAULTS + [kill_worker, freeze_worker] * (2 if faults else 0)
        faults += rng.sample(round_, len(round_))
    return faults[:count]


def run(directory, faults, rng, env=(), say=lambda _: None):
    with Deployment(directory, env) as deployment:
        deployment.start()
        with Traffic(deployment.kafka.address, TOPIC, deployment.lookup.url) as traffic:
            deployment.wait(1)
            deployment.client.train()
            for number, fault in enumerate(faults, 1):
                say(f"{number:3} {fault.__name__}")
                traffic.produce(300)  # so that a fetch is likely to be in flight
                time.sleep(rng.uniform(0, 0.1))
                fault(deployment, rng)
                deployment.wait(rng.uniform(0.5, 4))
            deployment.tend(thaw_all=True)
        return _judge(deployment, traffic, rng) | {
            "faults": dict(Counter(fault.__name__ for fault in faults))
        }


def _judge(deployment, traffic, rng):
    client, deadline = deployment.client, time.monotonic() + _SETTLE_SECONDS
    settled = {"lag": 0, "source_lag": 0, "workers": 3}
    while not settled.items() <= (status := client.status()).items():
        assert time.monotonic() < deadline, f"it never settled: {status}"
        deployment.wait(0.5)
    events = [record for record in map(json.loads, client.export()) if "request" in record]
    held, receipt = Counter(event["request"] for event in events), client.write("events", [{}])
    sample = rng.sample(events, _SAMPLE)
    return {
        "acknowledged": len(traffic.acknowledged),
        "lost": len(traffic.acknowledged - held.keys()),
        "doubled": sum(count > 1 for count in held.values()),
        "invented": len(held.keys() - traffic.sent),
        # Any worker may take a question, so several are put.
        "inexact": sum(
            not (each := client.verify())["equal"] or each["events"] != len(events) for _ in range(6)
        ),
        "stale": sum(_is_stale(client, event, receipt, events) for event in sample),
        "crashes": deployment.crashes,
    }


def _is_stale(client, event, receipt, events):
    """An item's counts are exact once published, and a user's list knows all their items."""
    own = {each["item"] for each in events if each["user"] == event["user"]}
    listed = client.recommend(event["user"], n=20)
    exact = client.similar(event["item"], "count", after=receipt, timeout=30)
    return (
        client.similar(event["item"], "count") != exact
        or not listed
        or any(each.item in own for each in listed)
    )


def failures(outcome):
    return {
        name: outcome[name]
        for name in ("lost", "doubled", "invented", "inexact", "stale", "crashes")
        if outcome[name]
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.run", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    directory, rng = Path(tempfile.mkdtemp(prefix="freshrec-chaos-")), random.Random(arguments.seed)
    print(f"The logs are in {directory}.", flush=True)
    outcome = run(directory, schedule(arguments.faults, rng), rng, say=lambda line: print(line, flush=True))
    print(json.dumps(outcome, indent=2))
    sys.exit(1 if failures(outcome) else 0)


if __name__ == "__main__":
    main()
