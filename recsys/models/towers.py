"""The two towers as workers run them: exported weights and NumPy, with no TensorFlow."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Literal
from zlib import crc32

import msgspec
import numpy as np
from msgspec import Meta
from scipy.special import expit

from recsys.config import Count, Positive
from recsys.kernel import Array
from recsys.models.biased import known_or_last, user_rows
from recsys.models.factors import INDEXES, UNIT_LENGTHS, FactorConfig, FactorScorer
from recsys.models.queries import Queries
from recsys.models.selection import Top, top_of_dense
from recsys.models.towers_inputs import history_bags, term_bags
from recsys.models.towers_vocabulary import Vocabulary
from recsys.state.arrays import grown
from recsys.state.catalog import Attributes, Catalog
from recsys.state.state import State

_Width = Annotated[int, Meta(ge=1, le=512)]
_OF_ITEMS = ("inputs", "vectors", "content")
_BLOCK = 8_192  # items through the tower at once


class TowersConfig(FactorConfig, frozen=True, kw_only=True):
    layers: Annotated[tuple[_Width, ...], Meta(min_length=1)] = (256, 128, 32)
    embedding: _Width = 32
    loss: Literal["softmax", "sigmoid", "squared"] = "softmax"
    temperature: Positive = 0.12
    id_dropout: Annotated[float, Meta(ge=0, le=1)] = 0.15  # 1 learns from attributes alone
    learning_rate: Positive = 0.002
    embedding_rate: Positive = 0.1
    batch: Annotated[int, Meta(ge=2, le=8_192)] = 1_024
    passes: Positive | None = None  # 6, or 2 over ratings, which more would learn by heart
    max_examples: Count = 4_000_000
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = 0

    @property
    def predicts_ratings(self) -> bool:
        return self.loss == "squared"


class Tower:
    """x ↦ unit(dense layers(x) + x·skip), with ReLU between the layers."""

    def __init__(self, arrays: Mapping[str, Array], side: str) -> None:
        self._skip = arrays[f"{side}.skip"]
        depth = sum(name.startswith(f"{side}.kernel") for name in arrays)
        self._layers = [(arrays[f"{side}.kernel{k}"], arrays[f"{side}.bias{k}"]) for k in range(depth)]

    def __call__(self, inputs: Array) -> Array:
        hidden = inputs
        for depth, (weights, bias) in enumerate(self._layers):
            hidden = (np.maximum(hidden, 0, out=hidden) if depth else hidden) @ weights
            hidden += bias
        hidden += inputs @ self._skip
        hidden /= np.sqrt(np.maximum(np.vecdot(hidden, hidden), 1e-12))[:, None]
        return hidden


def encode_items(tower: Tower, ids: Array, described: Array) -> tuple[Array, Array]:
    """Whole vectors, and those from attributes alone where there are any. No input gives a zero vector."""
    vectors, content = [], []
    for start in range(0, max(len(ids), 1), _BLOCK):
        terms = described[start : start + _BLOCK]
        inputs, has_terms = ids[start : start + _BLOCK] + terms, terms.any(axis=1)
        vectors.append(tower(inputs) * inputs.any(axis=1, keepdims=True))
        content.append(vectors[-1].copy())
        content[-1][has_terms] = tower(terms[has_terms])
    return np.concatenate(vectors), np.concatenate(content)


def digests(attributes: Attributes, items: Iterable[int]) -> Array:
    """By which a worker finds the items that were described anew while the model was training."""
    return np.array([crc32(attributes.encoded.get(item, b"")) for item in items], np.uint32)


class Towers(FactorScorer):
    """The cosine of a user network's output and an item network's (Yi et al., 2019).

    An item's input is the embedding of its id, if it was trained, plus those of its terms. A user's is their
    latest items' inputs, pooled at several rates of decay, beside the embeddings of their own terms.
    Under the sigmoid and squared losses, a score is a probability or a rating. For a single item it is the
    cosine of two content vectors, which is 1 − half their squared distance.
    """

    def __init__(self, config: TowersConfig, arrays: Mapping[str, Array]) -> None:
        super().__init__(config, arrays)
        self._arrays = {
            name: held for name, held in arrays.items() if name not in (*_OF_ITEMS, *INDEXES.values())
        }
        self._inputs, self._whole, self._content = (arrays[name].copy() for name in _OF_ITEMS)
        self._digests = arrays["digests"].copy()  # of the attributes that those stand for
        self._moved = np.zeros(0, np.int32)
        self._user_tower, self._item_tower = Tower(arrays, "user"), Tower(arrays, "item")
        self._item_terms = Vocabulary.decode(arrays["item_vocabulary"])
        user_terms, table = Vocabulary.decode(arrays["user_vocabulary"]), arrays["user_terms"]
        self._described = lru_cache(4_096)(
            lambda encoded: term_bags([user_terms.find(msgspec.json.decode(encoded))]).pool(table)[0]
        )
        self._loss = arrays["loss"].tobytes().decode()
        self._scale = arrays.get("rating_scale", np.array([-np.inf, np.inf])).tolist()
        self._catalog: Catalog | None = None

    def item_vectors(self, state: State) -> Array:
        self._follow(state)
        return self._whole[: len(state.items)]

    def unit_form(self, state: State, vectors: Array) -> tuple[Array, Array, Array]:
        return self.item_vectors(state), UNIT_LENGTHS, vectors

    def similarity_vectors(self, state: State) -> Array:
        self._follow(state)
        return self._content[: len(state.items)]

    def moved(self) -> Array:
        return self._moved

    def query_vectors(self, state: State, queries: Queries) -> Array:
        return self._user_tower(self.user_inputs(state, queries))

    def user_inputs(self, state: State, queries: Queries) -> Array:
        self._follow(state)
        history = history_bags(queries.starts, queries.items, queries.likings, queries.times)
        encoded = state.catalog.users.encoded
        terms = np.array(
            [self._described(encoded.get(user, b"{}")) for user in queries.users.tolist()], np.float32
        )
        return np.concatenate([history.pool(self._inputs), terms.reshape(-1, self._inputs.shape[1])], axis=1)

    def candidates(self, state: State, queries: Queries, n: int) -> Top:
        if self._loss == "squared" and not queries.of_single_items:  # the items' biases reorder them
            vectors, items = self._vectors(state, queries)
            ratings = self._ratings(state, vectors @ items.T, queries, np.arange(len(items)))
            ratings[:, ~items.any(axis=1)] = -np.inf
            top = top_of_dense(ratings, queries, n)
            return Top(top.items, top.scores.clip(*self._scale))
        top = super().candidates(state, queries, n)
        return Top(top.items, self._link(state, top.scores, queries, top.items))

    def score(self, state: State, queries: Queries, items: Array) -> Array:
        return self._link(state, super().score(state, queries, items), queries, items)

    def _link(self, state: State, cosines: Array, queries: Queries, items: Array) -> Array:
        if self._loss == "softmax" or queries.of_single_items:
            return cosines
        if self._loss == "sigmoid":
            return expit(self._arrays["scale"] * cosines + self._arrays["bias"])
        return self._ratings(state, cosines, queries, items).clip(*self._scale)

    def _ratings(self, state: State, cosines: Array, queries: Queries, items: Array) -> Array:
        ratings = self._arrays["scale"] * cosines + self._arrays["bias"]
        if (of_items := self._arrays.get("item_biases")) is not None:  # format 1 has no biases
            ratings += self._arrays["user_biases"][
                user_rows(state, queries.users, self._arrays["serials"]), None
            ]
            ratings += of_items[known_or_last(items, len(of_items))]
        return ratings

    def _follow(self, state: State) -> None:
        """Brings the items' vectors up to date with the catalogue."""
        catalog, count = state.catalog, len(state.items)
        if catalog is not self._catalog:
            self._catalog = catalog
            known, now = self._digests[:count], digests(catalog.items, range(count))
            now[: len(known)] ^= known
            changed = now.nonzero()[0].tolist()
        else:
            changed = catalog.changed[self._changes_read :]
        self._changes_read: int = len(catalog.changed)
        if count > len(self._inputs):
            self._inputs, self._whole, self._content, self._digests = (
                grown(array, count) for array in (self._inputs, self._whole, self._content, self._digests)
            )
        if len(changed):
            self._encode(catalog.items, np.unique(changed).astype(np.int32))

    def _encode(self, attributes: Attributes, items: Array) -> None:
        bags = term_bags(self._item_terms.find(attributes[item]) for item in items.tolist())
        described = bags.pool(self._arrays["item_terms"])
        ids, trained = np.zeros_like(described), items < len(self._arrays["ids"])
        ids[trained] = self._arrays["ids"][items[trained]]
        vectors, content = encode_items(self._item_tower, ids, described)
        # A change of stock, or of a price within its band, leaves the index good for that item.
        moved = trained & (np.abs(vectors - self._whole[items]).max(axis=1) > 1e-4)
        self._moved = np.union1d(self._moved, items[moved])
        self._inputs[items], self._whole[items], self._content[items] = ids + described, vectors, content
        self._digests[items] = digests(attributes, items.tolist())
        self._exact = {single: index for single, index in self._exact.items() if items[-1] < index.size}
        for single, index in self._exact.items():
            index.update(items, content if single else vectors)
