"""One training run, from the journal to a stored model. It has a process of its own."""

from recsys.config import EngineConfig
from recsys.errors import FreshrecError
from recsys.records.entries import decode_entries
from recsys.records.values import iso, now
from recsys.state.retention import advance
from recsys.state.state import State
from recsys.training.run import train
from streams.journals.journal import Gap, Journal
from streams.reports import Report
from streams.schedule import lineage_of
from streams.shelf import Shelf


def current_state(journal: Journal, shelf: Shelf, config: EngineConfig) -> State:
    end = journal.end()
    state, position = shelf.restore(config)
    while position < end:
        try:
            payloads = journal.read(position, 1.0)
        except Gap:
            state, position = shelf.restore_past(config, position)
            continue
        if payloads:
            state = advance(state, [entry for _, payload in payloads for entry in decode_entries(payload)])
            position = payloads[-1][0]
    return state


def run_training(journal: Journal, shelf: Shelf, config: EngineConfig, afresh: bool) -> Report:
    """`afresh` takes nothing from the serving model, which may have learned from users erased since."""
    state = current_state(journal, shelf, config)
    try:
        serving = shelf.load_model(state.model) if state.model and not afresh else None
    except FreshrecError:
        serving = None  # the new model is also the cure for an unreadable one
    # A model inherits from the one that it starts from, back to the last that started from nothing.
    lineage = {"erasures": state.erasures, "since": iso(now())}
    if serving and state.activation:
        lineage = lineage_of(state.activation.report)
    report = {"model": None, "previous": state.model, "events": state.log.held, "lineage": lineage}
    if afresh and not state.graph.diagonal.any():
        return report | {"promoted": False}
    active, handed_over = state.model, [state]
    del state  # so that the run can free it, once it has its own copies
    outcome = train(handed_over.pop(), serving, config)
    name = shelf.save_model(outcome.model, active) if outcome.promoted else None
    return report | {"model": name} | outcome.report
