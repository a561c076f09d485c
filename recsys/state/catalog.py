"""The attributes of items and of users."""

from collections import defaultdict
from typing import Any

import msgspec
import numpy as np

from recsys.kernel import Array
from recsys.records.attributes import MAX_HELD_BYTES, TooManyAttributes
from recsys.records.values import parse_time
from recsys.state.arrays import grown
from recsys.state.ids import Ids

NEVER = 2**62
MAX_SEGMENTS = 256  # each holds a trend for every item; users of later ones count as having none


class Attributes:
    """JSON attributes by number, kept encoded since most are seldom read."""

    def __init__(self) -> None:
        self.encoded: dict[int, bytes] = {}

    def __getitem__(self, number: int) -> dict[str, Any]:
        return msgspec.json.decode(self.encoded.get(number, b"{}"))

    def update(self, number: int, change: bytes) -> dict[str, Any]:
        merged = self[number] | msgspec.json.decode(change)
        kept = {name: value for name, value in merged.items() if value is not None}
        encoded = msgspec.json.encode(kept)
        if len(encoded) > MAX_HELD_BYTES and number in self.encoded:
            raise TooManyAttributes(
                f"its attributes would take more than {MAX_HELD_BYTES // 1024} KiB in all"
            )
        self.encoded[number] = encoded
        return kept


class Catalog:
    def __init__(self, segment_attribute: str) -> None:
        self._segment_attribute = segment_attribute
        self.items = Attributes()
        self.users = Attributes()
        self.described_at: dict[int, int] = {}  # by user: the second in which attributes last arrived
        self.changed: list[int] = []  # each item whose attributes changed, in order, for caches to follow
        self.withdrawn: dict[int, int] = {}  # when each unavailable item became so
        self.gone_at = np.zeros(0, np.int64)  # by item: from when it is withdrawn or expired
        self.groups: dict[int, str] = {}
        self.segments = Ids()
        self.segment_of = np.zeros(0, np.int32)  # by user, or -1
        self._members: defaultdict[str, set[int]] = defaultdict(set)
        self._member_arrays: dict[str, Array] = {}

    @property
    def categories(self) -> list[str]:
        return list(self._members)

    def reserve(self, users: int, items: int) -> None:
        self.gone_at = grown(self.gone_at, items, NEVER)
        self.segment_of = grown(self.segment_of, users, -1)

    def update_item(self, item: int, change: bytes, time: int) -> None:
        previous = self.items[item]
        before = set(previous.get("categories", ()))
        attributes = self.items.update(item, change)
        for category in sorted(before.symmetric_difference(attributes.get("categories", ()))):
            self._members[category] ^= {item}
            self._member_arrays.pop(category, None)
        self.groups.pop(item, None)
        if "group" in attributes:
            self.groups[item] = attributes["group"]
        if attributes.get("available", True):
            self.withdrawn.pop(item, None)
        else:
            self.withdrawn.setdefault(item, time)
        expires = parse_time(attributes["expires"]) if "expires" in attributes else NEVER
        self.gone_at[item] = min(expires, self.withdrawn.get(item, NEVER))
        if attributes != previous:
            self.changed.append(item)

    def update_user(self, user: int, change: bytes) -> None:
        segment = self.users.update(user, change).get(self._segment_attribute)
        name = str(segment) if type(segment) in (str, int) else None
        if name is not None and len(self.segments) < MAX_SEGMENTS:
            self.segments.add([name])
        self.segment_of[user] = self.segments.find(name)

    def remove_user(self, user: int) -> None:
        self.users.encoded.pop(user, None)
        self.described_at.pop(user, None)
        self.segment_of[user] = -1

    def members(self, category: str) -> Array:
        if category not in self._members:
            return np.zeros(0, np.int32)
        if category not in self._member_arrays:
            self._member_arrays[category] = np.array(sorted(self._members[category]), np.int32)
        return self._member_arrays[category]
