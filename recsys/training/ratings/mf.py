"""`mf`: μ + b_u + b_i + x·y, with three solvers for one loss."""

from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from recsys.config import Count
from recsys.kernel import Array, kernel
from recsys.training.keras_setup import load_keras
from recsys.training.ratings.data import Ratings
from recsys.training.ratings.descent import SQUARED, descend
from recsys.training.ratings.factors import DescentConfig, Side, export, start

_TAPE_STEPS = 12  # in an epoch


class MfConfig(DescentConfig, frozen=True, kw_only=True):
    solver: Literal["sgd", "als", "tape"] = "sgd"
    iterations: Count = 8  # of als, which has neither epochs nor a learning rate


def fit_mf(ratings: Ratings, config: MfConfig) -> dict[str, Array]:
    rng = np.random.default_rng(config.seed)
    users, items = start(ratings, config, rng)
    _SOLVERS[config.solver](ratings.shuffled(rng), config, users, items)
    return export(ratings, config, users, items)


def _by_sgd(ratings: Ratings, config: MfConfig, users: Side, items: Side) -> None:
    for rate in config.rates():
        descend(ratings.users, ratings.items, ratings.values, users, items, rate, SQUARED)


def _by_als(ratings: Ratings, config: MfConfig, users: Side, items: Side) -> None:
    by_user = ratings.matrix()
    by_item = by_user.T.tocsr()
    with threadpool_limits(1, "blas"):  # the systems are too small for its threads
        for _ in range(config.iterations):
            _solve_side(by_user.indptr, by_user.indices, by_user.data, users, items)
            _solve_side(by_item.indptr, by_item.indices, by_item.data, items, users)


@kernel
def _solve_side(starts: Array, columns: Array, values: Array, moving: Side, fixed: Side) -> None:
    """Each row's factors and bias are one ridge regression."""
    size = moving.factors.shape[1]
    inputs = np.ones((len(fixed.biases), size + 1), np.float32)
    inputs[:, :size] = fixed.factors
    for row in range(len(starts) - 1):
        own = columns[starts[row] : starts[row + 1]]
        if len(own):
            design = inputs[own]
            gram = (design.T @ design).astype(np.float64)
            for k in range(size):
                gram[k, k] += len(own) * moving.decay[row] + 1e-4  # solvable with no regularisation too
            gram[size, size] += len(own) * moving.bias_decay[row]
            targets = values[starts[row] : starts[row + 1]] - fixed.biases[own]
            solution = np.linalg.solve(gram, (design.T @ targets).astype(np.float64))
            moving.factors[row], moving.biases[row] = solution[:size], solution[size]


def _by_tape(ratings: Ratings, config: MfConfig, users: Side, items: Side) -> None:
    """Adam, on ratings less their mean, from each user's and item's own mean."""
    tf, keras = load_keras()
    unknowns = [array for side in (users, items) for array in (side.factors, side.biases)]
    x, b_u, y, b_i = variables = [tf.Variable(array) for array in unknowns]
    penalties = [
        tf.constant((share * counts / _TAPE_STEPS).astype(np.float32))
        for side, counts in zip((users, items), ratings.counts(), strict=True)
        for share, counts in ((side.decay[:, None], counts[:, None]), (side.bias_decay, counts))
    ]
    optimizer = keras.optimizers.Adam()
    optimizer.build(variables)

    def step(rows: Array, columns: Array, values: Array, rate: Array) -> None:
        with tf.GradientTape() as tape:
            guesses = tf.reduce_sum(tf.gather(x, rows) * tf.gather(y, columns), axis=1)
            errors = guesses + tf.gather(b_u, rows) + tf.gather(b_i, columns) - values
            loss = tf.reduce_sum(errors**2)
            loss += tf.add_n([tf.reduce_sum(p * v**2) for p, v in zip(penalties, variables, strict=True)])
        optimizer.learning_rate = rate
        optimizer.apply(list(map(tf.convert_to_tensor, tape.gradient(loss, variables))), variables)

    compiled = tf.function(step, autograph=False, reduce_retracing=True)
    columns = (np.array_split(each, _TAPE_STEPS) for each in (ratings.users, ratings.items, ratings.values))
    batches = [list(map(tf.constant, batch)) for batch in zip(*columns, strict=True)]
    for rate in config.rates():
        for batch in batches:
            compiled(*batch, tf.constant(rate))
    for array, variable in zip(unknowns, variables, strict=True):
        array[:] = variable.numpy()


_SOLVERS = {"sgd": _by_sgd, "als": _by_als, "tape": _by_tape}
