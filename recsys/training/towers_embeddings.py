"""The embedding tables, kept outside TensorFlow so that a step costs only the rows that it reads."""

from collections.abc import Mapping

import numpy as np

from recsys.kernel import Array, kernel, vector_kernel
from recsys.lanes import load, store
from recsys.models.towers_inputs import FAINT, SPAN, Bags

_FIRST_SPREAD = 0.05
_FLOOR = 1e-6  # keeps a row's first, faint gradient from moving it by a whole step


class Embeddings:
    """A table that learns by Adagrad, with one accumulator a row."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, int],
        previous: Mapping[str, Array] | None,
        rng: np.random.Generator,
    ) -> None:
        self._name = name
        self.table = rng.standard_normal(shape, np.float32) * np.float32(_FIRST_SPREAD)
        self._squares = np.zeros(shape[0], np.float32)
        self._gradients = np.zeros(shape, np.float32)
        self._waiting = np.zeros(shape[0], np.bool_)
        if previous:
            trained = previous[f"{name}.squares"].nonzero()[0]
            self.table[trained] = previous[name][trained]
            self._squares[trained] = previous[f"{name}.squares"][trained]

    def learn(self, bags: Bags, gradients: Array, rate: float) -> None:
        """`gradients` are those of `bags.pool(self.table)`."""
        unpool(bags, gradients, self._gradients)
        _descend(bags.rows, self._gradients, self._waiting, self._squares, self.table, rate)

    def export(self) -> dict[str, Array]:
        """A row that never learned is zero, and not the noise that it began as."""
        return {self._name: self.table * (self._squares > 0)[:, None], f"{self._name}.squares": self._squares}


def unpool(bags: Bags, gradients: Array, into: Array) -> None:
    """Adds each bag's gradient to the rows that it pooled."""
    shape = len(gradients), bags.weights.shape[1], into.shape[1]
    _unpool(*bags, np.array(gradients, order="C").reshape(shape), into)


def select(bags: Bags, chosen: Array) -> Bags:
    return Bags(*_select(*bags, chosen))


@kernel
def _select(starts: Array, rows: Array, weights: Array, chosen: Array) -> tuple[Array, Array, Array]:
    new_starts = np.zeros(len(chosen) + 1, np.int64)
    for b, bag in enumerate(chosen):
        new_starts[b + 1] = new_starts[b] + starts[bag + 1] - starts[bag]
    new_rows, new_weights = np.empty(new_starts[-1], np.int32), np.empty((new_starts[-1], 1), np.float32)
    for b, bag in enumerate(chosen):
        for k in range(starts[bag + 1] - starts[bag]):
            new_rows[new_starts[b] + k] = rows[starts[bag] + k]
            new_weights[new_starts[b] + k, 0] = weights[starts[bag] + k, 0]
    return new_starts, new_rows, new_weights


@vector_kernel
def _unpool(starts: Array, rows: Array, weights: Array, gradients: Array, into: Array) -> None:
    size, pools = into.shape[1], weights.shape[1]
    for b in range(len(gradients)):
        for place in range(starts[b], starts[b + 1]):
            row = np.int64(rows[place])
            for first in range(0, size - SPAN + 1, SPAN):
                total = load(into, row * size + first, SPAN)
                for pool in range(pools):
                    weight = weights[place, pool] * (weights[place, pool] > FAINT)
                    total = total + load(gradients, (b * pools + pool) * size + first, SPAN) * weight
                store(into, row * size + first, total)
            for k in range(size - size % SPAN, size):
                for pool in range(pools):
                    into[row, k] += (
                        weights[place, pool] * (weights[place, pool] > FAINT) * gradients[b, pool, k]
                    )


@vector_kernel
def _descend(
    rows: Array, gradients: Array, waiting: Array, squares: Array, table: Array, rate: float
) -> None:
    for row in rows:
        waiting[row] = True
    for row in rows:
        if waiting[row]:
            waiting[row] = False
            gradient, embedding, total = gradients[row], table[row], np.float32(0)
            for k in range(len(gradient)):
                total += gradient[k] * gradient[k]
            squares[row] += total / len(gradient)
            step = np.float32(rate / np.sqrt(squares[row] + _FLOOR))
            for k in range(len(gradient)):
                embedding[k] -= step * gradient[k]
                gradient[k] = 0
