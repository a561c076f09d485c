"""Trains the two towers, and exports them as plain arrays."""

from collections.abc import Mapping

import numpy as np

from recsys.kernel import Array
from recsys.models.factors import build_indexes
from recsys.models.towers import Tower, TowersConfig, digests, encode_items
from recsys.models.towers_inputs import POOLS, Bags, term_bags
from recsys.models.towers_vocabulary import Vocabulary
from recsys.state.catalog import Attributes
from recsys.state.state import State
from recsys.training.ahead import ahead
from recsys.training.towers_embeddings import Embeddings, select, unpool
from recsys.training.towers_examples import Batch, Examples

Arrays = Mapping[str, Array]
_RAMP_STEPS = 10
_SHALLOW_SHARE = 0.75
_FEW_STEPS = 200  # too few to repay compiling a second kind of step


def train_towers(state: State, config: TowersConfig, previous: Arrays | None) -> dict[str, Array]:
    """`previous` is a warm start, which is ignored if it has another shape or loss."""
    from recsys.training.towers_network import Network  # loads TensorFlow

    design = np.array([POOLS, config.embedding, *config.layers])
    if previous and not (
        np.array_equal(previous["design"], design)
        and previous["loss"].tobytes().decode() == config.loss
        and len(previous["ids"]) <= len(state.items)
    ):
        previous = None
    rng = np.random.default_rng([config.seed, len(state.log.events)])
    examples = Examples(state, config.loss)
    seen = int(previous["events"]) if previous else 0
    if previous and "clock" in previous:  # once old events expire, a count alone would say that none is new
        seen = min(seen, int(np.count_nonzero(state.log.events["time"] <= previous["clock"])))
    plan = examples.plan(config, seen, rng)
    inputs = _Inputs(state, config, examples.users[plan], examples.items[plan], previous, rng)
    network = Network(config, examples.labels, rng)
    if previous:
        network.load(previous)
    # The embeddings need most of the steps, and learn as well through the skip path alone.
    shallow = 0 if previous or len(plan) < _FEW_STEPS else _SHALLOW_SHARE * len(plan)
    batches = (
        (batch, network.answers(batch.columns, batch.targets))
        for batch in examples.batches(plan, rng.spawn(1)[0])
    )
    for step, (batch, answers) in enumerate(ahead(batches)):
        pace = min((step + 1) / _RAMP_STEPS, 1) * min(2 * (1 - step / len(plan)), 1)
        users, items = inputs.read(batch)  # only now, since embeddings a step behind learn worse
        gradients = network.step(users, items, answers, pace, step >= shallow)
        inputs.learn(batch, *gradients, pace * config.embedding_rate)

    arrays = network.export() | inputs.export() | examples.calibration
    described = inputs.item_bags.pool(arrays["item_terms"])
    vectors, content = encode_items(Tower(arrays, "item"), arrays["ids"], described)
    if len(vectors) >= config.approximate_from:
        arrays |= build_indexes(vectors, Tower(arrays, "user")(users), content)  # with the last batch's users
    return arrays | {
        "inputs": arrays["ids"] + described,
        "vectors": vectors,
        "content": content,
        "digests": digests(state.catalog.items, range(len(state.items))),
        "design": design,
        "loss": np.frombuffer(config.loss.encode(), np.uint8),
        "clock": np.array(state.log.events["time"].max()),
        "events": np.array(len(state.log.events)),
    }


class _Inputs:
    """Turns a batch into the towers' inputs, and their gradients into better embeddings."""

    def __init__(
        self,
        state: State,
        config: TowersConfig,
        users: Array,
        items: Array,
        previous: Arrays | None,
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._id_dropout, self._width = rng, config.id_dropout, config.embedding
        self._vocabularies = {
            name: Vocabulary.decode(previous[name]) if previous else Vocabulary()
            for name in ("item_vocabulary", "user_vocabulary")
        }
        of_items, of_users = self._vocabularies.values()
        self._users = np.unique(users)
        of_items.extend(state.catalog.items, np.unique(items))
        of_users.extend(state.catalog.users, self._users)
        self.item_bags = _bags(of_items, state.catalog.items, np.arange(len(state.items)))
        self._user_bags = _bags(of_users, state.catalog.users, self._users)
        self._ids = Embeddings("ids", (len(state.items), self._width), previous, rng)
        self._item_terms = Embeddings("item_terms", (len(of_items.rows), self._width), previous, rng)
        self._user_terms = Embeddings("user_terms", (len(of_users.rows), self._width), previous, rng)

    def read(self, batch: Batch) -> tuple[Array, Array]:
        terms = select(self.item_bags, batch.items)
        # Hiding some ids teaches the terms to stand alone, as they must for a new item.
        kept = (self._rng.random(len(batch.items)) >= self._id_dropout) | (np.diff(terms.starts) == 0)
        ids = Bags(np.append(0, kept.cumsum()), batch.items[kept], np.ones((kept.sum(), 1), np.float32))
        attributes = select(self._user_bags, np.searchsorted(self._users, batch.users))
        self._read = ids, terms, attributes
        items = ids.pool(self._ids.table) + terms.pool(self._item_terms.table)
        users = np.concatenate([batch.histories.pool(items), attributes.pool(self._user_terms.table)], axis=1)
        return users, items[: batch.paired]

    def learn(self, batch: Batch, of_users: Array, of_paired: Array, rate: float) -> None:
        ids, terms, attributes = self._read
        of_items = np.zeros((len(batch.items), self._width), np.float32)
        of_items[: batch.paired] = of_paired
        unpool(batch.histories, of_users[:, : -self._width], of_items)
        self._ids.learn(ids, of_items, rate)
        self._item_terms.learn(terms, of_items, rate)
        self._user_terms.learn(attributes, of_users[:, -self._width :], rate)

    def export(self) -> dict[str, Array]:
        vocabularies = {name: vocabulary.encode() for name, vocabulary in self._vocabularies.items()}
        return vocabularies | self._ids.export() | self._item_terms.export() | self._user_terms.export()


def _bags(vocabulary: Vocabulary, attributes: Attributes, owners: Array) -> Bags:
    known = attributes.encoded if vocabulary.rows else {}
    return term_bags(
        vocabulary.find(attributes[owner]) if owner in known else [] for owner in owners.tolist()
    )
