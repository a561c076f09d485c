"""Short log lines on standard error."""

import logging

# These log hundreds of lines in a short outage, which freshrec reports in one.
_SILENCED = ("aiokafka", "faust", "kafka", "mode")


def start_logging(role: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {role}: %(message)s", datefmt="%H:%M:%S", level=logging.WARNING)
    for name in ("freshrec", "recsys", "serving", "streams"):
        logging.getLogger(name).setLevel(logging.INFO)
    for name in _SILENCED:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    for name in ("streams.fetching", "streams.worker"):  # Faust's services log under their subclass's module
        logging.getLogger(name).setLevel(logging.ERROR)
