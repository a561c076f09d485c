"""The short fault run. `make chaos` is the long one."""

import random

from tests.chaos.faults import FAULTS, kill_worker
from tests.chaos.run import failures, run, schedule

# Python imports this in every process that finds it on its path.
FORGET_OFFSETS = """
import sys
if "worker" in sys.orig_argv:
    from recsys.state import applying
    admitted = applying.admitted
    applying.admitted = lambda batch, passed, identities: admitted(batch, -1, identities)
"""


def test_one_fault_of_every_kind_loses_and_doubles_nothing(kafka, redis_server, tmp_path):
    rng = random.Random(0)
    outcome = run(tmp_path, schedule(len(FAULTS), rng), rng)
    assert not failures(outcome) and outcome["acknowledged"] > 3000 and len(outcome["faults"]) == len(FAULTS)


def kill_all_workers(deployment, rng):
    """In mid-flow, so that some offsets are journaled and not yet committed."""
    while deployment.lookup.status()["workers"] < 3 or deployment.lookup.status()["source_lag"] > 100:
        deployment.wait(0.2)
    for worker in deployment.workers:
        worker.kill()


def test_the_run_fails_without_de_duplication(kafka, redis_server, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FORGET_OFFSETS)
    outcome = run(tmp_path, [kill_all_workers, kill_worker], random.Random(0), {"PYTHONPATH": str(tmp_path)})
    assert list(failures(outcome)) == ["doubled"]
