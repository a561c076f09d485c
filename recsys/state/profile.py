"""Everything that is held about one user."""

import math
from typing import Any

from recsys.records.lists import short_score
from recsys.records.values import iso
from recsys.state.state import State


def user_profile(state: State, name: str) -> dict[str, Any] | None:
    user = state.users.find(name)
    if user < 0:
        return None
    events = []
    for event in state.log.events[state.histories.all_of_user(state.log.events, user)]:
        event_id, request = state.notes[int(event["note"])]
        record = {
            "user": name,
            "item": state.items.names[event["item"]],
            "type": state.confidences.type_ids.names[event["type"]],
            "time": iso(int(event["time"])),
            "rating": None if math.isnan(event["rating"]) else short_score(event["rating"]),
            "id": event_id,
            "request": request,
        }
        events.append({field: value for field, value in record.items() if value is not None})
    pairs = state.pairs_of[user]
    counts, _ = state.confidences.of(pairs)
    columns = state.log.pairs["item"][pairs], counts.tolist(), state.confidences.confidence(counts).tolist()
    items = [
        {"item": state.items.names[item], "count": count, "confidence": confidence}
        for item, count, confidence in zip(*columns, strict=True)
        if count > 0
    ]
    return {"user": name, "attributes": state.catalog.users[user], "events": events, "items": items}
