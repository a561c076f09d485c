"""Event types: their spellings, meanings and weights."""

from collections.abc import Mapping
from enum import IntEnum


class Effect(IntEnum):
    """What an event does to its user's weighted count of the item."""

    ADD = 0
    PURCHASE = 1
    REFUND = 2
    DISLIKE = 3
    RATE = 4


# The first spelling names the family.
_FAMILIES: list[tuple[str, float, Effect]] = [
    ("view viewed view_item pageview page_view detail read open visit", 1, Effect.ADD),
    ("click clicked tap select select_item", 1, Effect.ADD),
    ("play played watch watched listen stream download", 2, Effect.ADD),
    ("like liked favorite favourite star save bookmark share follow wishlist add_to_wishlist", 3, Effect.ADD),
    ("cart add_to_cart addtocart add-to-cart basket add_to_basket checkout begin_checkout", 3, Effect.ADD),
    ("purchase purchased transaction buy bought order ordered", 5, Effect.PURCHASE),
    ("rate rated rating review", 3, Effect.RATE),
    ("refund refunded return returned", 0, Effect.REFUND),
    ("dislike disliked hide not_interested", 0, Effect.DISLIKE),
    ("impression shown", 0, Effect.ADD),
]
_FAMILY = {spelling: names.split()[0] for names, _, _ in _FAMILIES for spelling in names.split()}
_DEFAULT_WEIGHTS = {names.split()[0]: float(weight) for names, weight, _ in _FAMILIES}
FAMILIES = tuple(_DEFAULT_WEIGHTS)
IMPRESSIONS = [spelling for spelling, family in _FAMILY.items() if family == "impression"]
EFFECTS = {spelling: effect for names, _, effect in _FAMILIES for spelling in names.split()}


def type_weights(configured: Mapping[str, float]) -> dict[str, float]:
    """The weight of every known type. A synonym follows its family unless it is given its own."""
    own = {name.strip().lower(): weight for name, weight in configured.items()}
    for name, weight in own.items():
        effect = EFFECTS.get(name, Effect.ADD)
        if effect in (Effect.REFUND, Effect.DISLIKE):
            raise ValueError(f"{name!r} takes no weight, since it undoes other events")
        if effect != Effect.ADD and _FAMILY[name] != name:
            raise ValueError(f"{name!r} is another name for {_FAMILY[name]!r}: set the weight of that")
        if effect == Effect.RATE and weight <= 0:
            raise ValueError("the weight of 'rate' must be above 0")
    families = _DEFAULT_WEIGHTS | own
    return {spelling: families[family] for spelling, family in _FAMILY.items()} | own


def family(name: str) -> str:
    return _FAMILY.get(name.lower(), name.lower())


def unknown_type_warning(name: str) -> str:
    return f"unknown event type {name!r} is stored with weight 0: give it one under [engine.weights]"
