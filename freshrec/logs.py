"""Log lines on standard error: short ones, or JSON."""

import json
import logging

from freshrec.terminal import printable
from recsys.records.values import iso

# These log hundreds of lines in a short outage, which freshrec reports in one.
_SILENCED = ("aiokafka", "faust", "kafka", "mode")


class _Lines(logging.Formatter):
    def __init__(self, role: str, as_json: bool) -> None:
        super().__init__(datefmt="%H:%M:%S")
        self._role, self._as_json = role, as_json

    def format(self, record: logging.LogRecord) -> str:
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            fields = {
                "time": iso(int(record.created * 1000) * 1000),
                "level": record.levelname.lower(),
                "role": self._role,
            }
            return json.dumps(
                fields | {"message": record.getMessage()} | ({"traceback": trace} if trace else {})
            )
        line = f"{self.formatTime(record, self.datefmt)} {self._role}: {printable(record.getMessage())}"
        return f"{line}\n{trace}" if trace else line


def start_logging(role: str, form: str = "text") -> None:
    (handler := logging.StreamHandler()).setFormatter(_Lines(role, form == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for name in ("freshrec", "recsys", "serving", "streams"):
        logging.getLogger(name).setLevel(logging.INFO)
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    for name in ("streams.fetching", "streams.worker"):  # Faust's services log under their subclass's module
        logging.getLogger(name).setLevel(logging.ERROR)
