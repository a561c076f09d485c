"""The state's catalogue, as the filter stage reads it and as masks that narrow retrieval."""

from collections import OrderedDict
from typing import Any

import numpy as np

from recsys.kernel import Array
from recsys.records.choosing import passes
from recsys.records.conditions import Condition
from recsys.state.state import State

_KEPT_MASKS = 256


class StateCatalog:
    def __init__(self, state: State) -> None:
        self._state = state
        self.ids, self.groups, self.find = state.items.names, state.catalog.groups, state.items.find
        self._masks: OrderedDict[str, tuple[Array, int]] = (
            OrderedDict()
        )  # each with the changes that it has seen

    @property
    def gone_at(self) -> Array:
        return self._state.catalog.gone_at

    def attributes(self, item: int) -> dict[str, Any]:
        return self._state.catalog.items[item]

    def passing(self, test: Condition) -> Array:
        """By item. A mask is kept, and follows the items that change."""
        catalog = self._state.catalog
        known, read = self._masks.pop(test.text, (np.zeros(0, np.bool_), -1))
        mask = np.append(known, np.full(len(self.ids) - len(known), passes(test, {})))
        for item in catalog.items.encoded if read < 0 else set(catalog.changed[read:]):
            mask[item] = passes(test, catalog.items[item])
        self._masks[test.text] = mask, len(catalog.changed)
        if len(self._masks) > _KEPT_MASKS:
            self._masks.popitem(last=False)
        return mask
