"""Items by the terms and numbers of their attributes. A cache that follows the catalogue."""

from array import array
from collections import Counter
from itertools import repeat
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from recsys.kernel import Array
from recsys.models.terms import TITLE_NUMBER, numbers, terms, title_number
from recsys.state.arrays import Ragged, grown
from recsys.state.ids import Ids
from recsys.state.state import State

_MAX_NUMBER_FIELDS = 16
_USED_NUMBER_FIELDS = 3
_CATEGORY = "categories="
_indexes: WeakKeyDictionary[State, TermIndex] = WeakKeyDictionary()


def term_index(state: State) -> TermIndex:
    """The state's index, up to date."""
    index = _indexes.get(state) or _indexes.setdefault(state, TermIndex())
    index.follow(state)
    return index


class TermIndex:
    """`by_item` and `by_term` hold each item's TF-IDF vector, of length 1. Newer items may have no row."""

    def __init__(self) -> None:
        self._followed = 0
        self._terms = Ids()
        self._terms_of = Ragged()
        self._numbers: dict[str, Array] = {}
        self._number_counts: Counter[str] = Counter()
        self.version = 0
        self.is_category = np.zeros(0, np.bool_)  # by term
        self.is_word = np.zeros(0, np.bool_)
        self.number_fields: list[str] = []  # those that most items have
        self._weigh(0)

    def numbers(self, field: str, item_count: int) -> Array:
        """By item: asinh of the field's value, or NaN."""
        self._numbers[field] = grown(self._numbers[field], item_count, np.nan)
        return self._numbers[field]

    def follow(self, state: State) -> None:
        changed = state.catalog.changed
        if self._followed == len(changed):
            return
        self._terms_of.reserve(len(state.items))
        owners, added, is_changed = array("i"), array("i"), False
        for item in dict.fromkeys(changed[self._followed :]):
            attributes = state.catalog.items[item]
            self._set_numbers(item, title_number(attributes) | numbers(attributes), len(state.items))
            if (held := self._terms.add(terms(attributes))).tobytes() != self._terms_of[item].tobytes():
                self._terms_of.rows["size"][item] = 0
                owners.extend(repeat(item, len(held)))
                added.frombytes(held.tobytes())
                is_changed = True
        self._followed = len(changed)
        stated = [field for field, _ in self._number_counts.most_common() if field != TITLE_NUMBER]
        self.number_fields = sorted(stated[:_USED_NUMBER_FIELDS])
        if TITLE_NUMBER in self._numbers:
            self.number_fields.append(TITLE_NUMBER)
        if is_changed:
            self._terms_of.append(np.array(owners, np.int32), np.array(added, np.int32))
            new = self._terms.names[len(self.is_category) :]
            self.is_category = np.append(
                self.is_category, np.array([n.startswith(_CATEGORY) for n in new], bool)
            )
            self.is_word = np.append(self.is_word, np.array(["=" not in name for name in new], bool))
            self._weigh(len(state.items))

    def _set_numbers(self, item: int, values: dict[str, float], item_count: int) -> None:
        for field in values:
            if field not in self._numbers and len(self._numbers) < _MAX_NUMBER_FIELDS:
                self._numbers[field] = np.zeros(0, np.float32)
        for field in self._numbers:
            column = self.numbers(field, item_count)
            self._number_counts[field] += (field in values) - (not np.isnan(column[item]))
            column[item] = np.arcsinh(values.get(field, np.nan))

    def _weigh(self, item_count: int) -> None:
        rows = self._terms_of.rows[:item_count]
        starts = np.concatenate([[0], np.cumsum(rows["size"])])
        owners = np.repeat(np.arange(item_count), rows["size"])
        held = self._terms_of.values[np.arange(starts[-1]) + (rows["start"] - starts[:-1])[owners]]
        holders = np.bincount(held, minlength=len(self._terms))
        # A term that one item has cannot make two alike, and would only shorten the rest of its vector.
        weights = (np.log(1 + np.count_nonzero(rows["size"]) / np.maximum(holders, 1)) * (holders > 1))[held]
        weights /= np.sqrt(np.bincount(owners, weights**2, item_count) + 1e-12)[owners]
        matrix = csr_array((weights.astype(np.float32), held, starts), shape=(item_count, len(self._terms)))
        matrix.eliminate_zeros()
        self.by_item, self.by_term = _arrays(matrix), _arrays(matrix.T.tocsr())
        self.version += 1


def _arrays(matrix: csr_array) -> tuple[Array, Array, Array]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
