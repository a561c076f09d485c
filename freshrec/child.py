"""The entry point of a child process: `python -m freshrec.child ROLE`."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from freshrec import roles
from freshrec.intake import intake
from freshrec.logs import start_logging
from freshrec.processes import Parent
from recsys.errors import FreshrecError

_ROLES: dict[str, Callable[..., Any]] = {
    "worker": roles.worker,
    "intake": intake,
    "trainer": roles.trainer,
    "training": roles.training,
    "training afresh": partial(roles.training, afresh=True),
}

if __name__ == "__main__":
    parent = Parent()
    start_logging(sys.argv[1], parent.settings.log_format)
    try:
        run = _ROLES[sys.argv[1]]
        parent.report(run(parent if run is intake else parent.settings))
    except FreshrecError as error:
        parent.report(error=str(error))
    os._exit(0)  # without waiting for threads that a Kafka client may have left
