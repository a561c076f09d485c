"""Logs an outage once when it begins and once when it ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from recsys.errors import Unavailable

log = logging.getLogger(__name__)


class Outage:
    def __init__(self, activity: str) -> None:
        self._activity = activity
        self.ongoing = False

    @contextmanager
    def ridden_out(self) -> Iterator[None]:
        """Swallows Unavailable, and sets `ongoing` by whether there was one."""
        try:
            yield
        except Unavailable as error:
            if not self.ongoing:
                log.warning("%s is paused: %s", self._activity, error)
            self.ongoing = True
        else:
            if self.ongoing:
                log.info("%s has resumed", self._activity)
            self.ongoing = False
