"""The entry point of a child process: `python -m freshrec.child ROLE`."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from freshrec import roles
from freshrec.logs import start_logging
from freshrec.processes import adopt, report
from recsys.errors import FreshrecError

_ROLES: dict[str, Callable[..., Any]] = {
    "worker": roles.worker,
    "trainer": roles.trainer,
    "training": roles.training,
    "training afresh": partial(roles.training, afresh=True),
}

if __name__ == "__main__":
    settings, outcome = adopt()
    start_logging(sys.argv[1], settings.log_format)
    try:
        report(outcome, _ROLES[sys.argv[1]](settings))
    except FreshrecError as error:
        report(outcome, error=str(error))
    os._exit(0)  # without waiting for threads that a Kafka client may have left
