"""One training run, from the journal to a stored model. It has a process of its own."""

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.records.entries import decode_entries
from recsys.training.run import train
from streams.journals.journal import Journal
from streams.reports import Report
from streams.shelf import Shelf


def run_training(journal: Journal, shelf: Shelf, config: EngineConfig) -> Report:
    end = journal.end()
    state, position = shelf.restore(config)
    while position < end:
        if payloads := journal.read(position, 1.0):
            state.apply([entry for _, payload in payloads for entry in decode_entries(payload)])
            position = payloads[-1][0]
    try:
        serving = shelf.load_model(state.model) if state.model else None
    except FreshrecError:
        serving = None  # the new model is also the cure for an unreadable one
    outcome = train(state, serving, config)
    name = shelf.save_model(outcome.model, state.model) if outcome.promoted else None
    return {"model": name, "previous": state.model, "events": len(state.log.events)} | outcome.report
