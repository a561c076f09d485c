"""One training run, from the journal to an activated model. It has a process of its own."""

import time
from typing import Any

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.records.entries import Activation, decode_entries, encode_entries
from recsys.records.values import iso, now
from recsys.training.run import train
from streams.journals.journal import Journal
from streams.shelf import Shelf


def run_training(journal: Journal, shelf: Shelf, config: EngineConfig) -> dict[str, Any]:
    started, end = time.monotonic(), journal.end()
    state, position = shelf.restore(config)
    while position < end:
        if payloads := journal.read(position, 1.0):
            state.apply([entry for _, payload in payloads for entry in decode_entries(payload)])
            position = payloads[-1][0]
    try:
        previous = shelf.load_model(state.model) if state.model else None
    except FreshrecError:
        previous = None  # the new model is also the cure for an unreadable one
    name = shelf.save_model(train(state, previous).model, state.model)
    report = {
        "model": name,
        "previous": state.model,
        "time": iso(now() // 1000 * 1000),
        "events": len(state.log.events),
        "users": len(state.users),
        "items": len(state.items),
        "seconds": round(time.monotonic() - started, 2),
    }
    journal.append(encode_entries([Activation(name, state.model, report)]))
    return report
