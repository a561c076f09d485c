"""Finds events in records of another shape. One mapping serves Kafka, HTTP and files."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

from recsys.records.names import EVENT_FIELDS, recognise
from recsys.records.presets import PRESETS
from recsys.records.values import parse_time

SKIP = "skip"
MAX_EVENTS_IN_RECORD = 10_000
Paths = str | list[str] | None  # the first that has a value counts
Record = dict[str, Any]
Place = dict[str, Any]  # for each array on the way to an item, the element that holds it


class FieldMap(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A field with no path is looked for under its common names."""

    preset: Literal["segment", "ga4", "personalize"] | None = None
    user: Paths = None
    guest: Paths = None  # who it was, when there is no user
    merge: bool | None = None  # whether a record with both joins them
    item: Paths = None
    type: Paths = None
    time: Paths = None
    rating: Paths = None
    id: Paths = None
    request: Paths = None
    types: dict[str, str] = {}
    other_types: Literal["keep", "skip"] | None = None
    default_type: str | None = None
    empty: list[str] = []

    def options(self) -> Record:
        """Its own, over its preset's."""
        preset = PRESETS[self.preset] if self.preset else {}
        own = {
            name: value
            for name in FieldMap.__struct_fields__
            if (value := getattr(self, name)) not in (None, [])
        }
        return preset | own | {"types": preset.get("types", {}) | self.types}


class Source(FieldMap, frozen=True, kw_only=True, omit_defaults=True):
    """A mapping with a name, and perhaps a topic to read with it."""

    name: str = ""
    topic: str | None = None
    start: str = "earliest"  # or "latest", or a time

    def __post_init__(self) -> None:
        if self.start not in ("earliest", "latest"):
            parse_time(self.start, "start, if not earliest or latest,")

    @property
    def label(self) -> str:
        return self.name or self.topic or ""


class Mapped(NamedTuple):
    events: list[list[Any]]  # each has a value for each of EVENT_FIELDS
    skipped: int
    merge: tuple[Any, Any] | None  # a guest and an account


class Mapper:
    def __init__(self, mapping: FieldMap | None = None) -> None:
        options = (mapping or FieldMap()).options()
        given = {field: options[field] for field in (*EVENT_FIELDS, "guest") if field in options}
        self.paths: dict[str, list[str]] = {
            field: [paths] if isinstance(paths, str) else paths for field, paths in given.items()
        }
        self.merges: bool = options.get("merge", False)
        self.empty: list[Any] = [None, "", *options.get("empty", ())]
        self._types = {name.strip().lower(): kind for name, kind in options["types"].items()}
        self._skips_others = options.get("other_types") == SKIP
        self._default_type = options.get("default_type")
        # A preset's records have fields such as `type` and `id` that mean something else.
        self.takes_common_names = "preset" not in options
        self._is_plain = not (given or self._types or self._skips_others or self._default_type)

    def type_of(self, name: Any) -> Any:
        """The event type that the sender's name stands for, or SKIP."""
        if name is None and self._default_type:
            return self._default_type
        return self._types.get(str(name).strip().lower(), SKIP if self._skips_others else name)

    def map(self, record: Record) -> Mapped:
        common = common_values(record) if self.takes_common_names else [None] * len(EVENT_FIELDS)
        if self._is_plain:
            return Mapped([common], 0, None)
        events, skipped, merge = [], 0, None
        for place in self._places(record):
            event = [
                self.first(record, self.paths[field], place) if field in self.paths else value
                for field, value in zip(EVENT_FIELDS, common, strict=True)
            ]
            guest = self.first(record, self.paths.get("guest", []), place)
            if event[0] in self.empty:
                event[0] = guest
            elif guest is not None and self.merges:
                merge = guest, event[0]
            event[2] = self.type_of(event[2])
            if event[2] == SKIP:
                skipped += 1
            else:
                events.append(event)
            if len(events) + skipped > MAX_EVENTS_IN_RECORD:
                raise ValueError(f"it holds more than {MAX_EVENTS_IN_RECORD:,} events")
        return Mapped(events, skipped, merge)

    def first(self, record: Record, paths: list[str], place: Place) -> Any:
        for path in paths:
            array, _, rest = path.rpartition("[]")
            value = follow(place.get(array) if array else record, rest)
            if value not in self.empty:
                return value
        return None

    def _places(self, record: Record) -> list[Place]:
        """Those of the first path that leads to an item, or else of the one that leads furthest."""
        furthest: list[Place] = [{}]
        for path in self.paths.get("item", ()):
            places = list(_expand(record, path.split("[]")[:-1], "", {}))
            if any(self.first(record, [path], place) is not None for place in places):
                return places
            if places[0] and not furthest[0]:
                furthest = places
        return furthest


def common_values(record: Record) -> list[Any]:
    """A value for each of EVENT_FIELDS. Under a name other than the field's own, a nested one is not it."""
    values = []
    for field, name in _common_keys(tuple(record)):
        value = record.get(name)
        values.append(None if name != field and type(value) in (dict, list) else value)
    return values


def parse_mapping(values: Record) -> FieldMap:
    try:
        return msgspec.convert(values, FieldMap, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(
            f"bad mapping: {error}; its fields are {', '.join(EVENT_FIELDS)} and guest"
        ) from None


def _common_keys(names: tuple[str, ...]) -> list[tuple[str, str]]:
    return (_remembered_keys if sum(map(len, names)) < 2_000 else _find_keys)(names)


def _find_keys(names: tuple[str, ...]) -> list[tuple[str, str]]:
    found = recognise("events", names)
    return [(field, names[found[field]] if field in found else field) for field in EVENT_FIELDS]


_remembered_keys = lru_cache(maxsize=256)(_find_keys)


def follow(value: Any, path: str) -> Any:
    """A name that has dots in it is tried whole first."""
    path = path.removeprefix(".")
    while path and isinstance(value, dict):
        if path in value:
            return value[path]
        name, _, path = path.partition(".")
        value = value.get(name)
    return None if path else value


def _expand(value: Any, arrays: list[str], prefix: str, place: Place) -> Iterator[Place]:
    elements = follow(value, arrays[0]) if arrays else None
    if not (elements and isinstance(elements, list)):
        yield place
        return
    array = prefix + arrays[0]
    for element in elements:
        yield from _expand(element, arrays[1:], array + "[]", place | {array: element})
