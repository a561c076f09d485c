"""One epoch of stochastic gradient descent, for every model that learns by it."""

import numpy as np

from recsys.kernel import Array, vector_kernel
from recsys.training.ratings.factors import Side

SQUARED, LOGISTIC, NON_NEGATIVE = 0, 1, 2
_ZERO = np.float32(0)
_LARGEST_ERROR = 5.0  # in standard units, so that one wild rating cannot throw the descent


@vector_kernel
def _step(
    x: Array, y: Array, error: np.float32, rate: np.float32, x_decay: np.float32, y_decay: np.float32
) -> None:
    """Dividing by 1 + rate·decay, unlike subtracting, is stable under any penalty."""
    one, push = np.float32(1), rate * error
    keep_x, keep_y = one / (one + rate * x_decay), one / (one + rate * y_decay)
    for k in range(len(x)):
        old = x[k]
        x[k] = (old + push * y[k]) * keep_x
        y[k] = (y[k] + push * old) * keep_y


@vector_kernel
def _learn_biases(
    users: Side, user: np.uint32, items: Side, item: np.uint32, error: np.float32, rate: np.float32
) -> None:
    one = np.float32(1)
    users.biases[user] = (users.biases[user] + rate * error) / (one + rate * users.bias_decay[user])
    items.biases[item] = (items.biases[item] + rate * error) / (one + rate * items.bias_decay[item])


@vector_kernel
def _clipped(error: np.float32) -> np.float32:
    return min(max(error, np.float32(-_LARGEST_ERROR)), np.float32(_LARGEST_ERROR))


@vector_kernel
def descend(
    rows: Array,
    columns: Array,
    values: Array,
    users: Side,
    items: Side,
    rate: np.float32,
    kind: int,
    mean: np.float32 = _ZERO,
) -> None:
    for n in range(len(values)):
        user, item = np.uint32(rows[n]), np.uint32(columns[n])
        x, y = users.factors[user], items.factors[item]
        guess = mean + users.biases[user] + items.biases[item]
        for k in range(len(x)):
            guess += x[k] * y[k]
        if kind == LOGISTIC:
            guess = np.float32(1) / (np.float32(1) + np.exp(-guess))
        error = _clipped(values[n] - guess)
        _step(x, y, error, rate, users.decay[user], items.decay[item])
        if kind == NON_NEGATIVE:
            for k in range(len(x)):
                x[k], y[k] = max(x[k], np.float32(0)), max(y[k], np.float32(0))
        else:
            _learn_biases(users, user, items, item, error, rate)


@vector_kernel
def descend_with_history(
    order: Array,
    starts: Array,
    columns: Array,
    values: Array,
    users: Side,
    items: Side,
    implicit: Array,
    rate: np.float32,
    implicit_decay: np.float32,
) -> None:
    """SVD++, a user at a time. All of a user's rows of `implicit` get the same updates, so only their sum
    z is updated at each rating, and the rows catch up afterwards: O(n) for n ratings and not O(n²)."""
    size, one = implicit.shape[1], np.float32(1)
    first, z = np.empty(size, np.float32), np.empty(size, np.float32)
    keep = one / (one + rate * implicit_decay)
    for user in order:
        own = columns[starts[user] : starts[user + 1]]
        norm, x = np.float32(max(len(own), 1) ** -0.5), users.factors[user]
        keep_x = one / (one + rate * users.decay[user])
        first[:] = 0
        for item in own:
            for k in range(size):
                first[k] += norm * implicit[item, k]
        z[:] = first
        for place in range(len(own)):
            item = np.uint32(own[place])
            y, guess = items.factors[item], users.biases[user] + items.biases[item]
            for k in range(size):
                guess += (x[k] + z[k]) * y[k]
            error = _clipped(values[starts[user] + place] - guess)
            push, keep_y = rate * error, one / (one + rate * items.decay[item])
            for k in range(size):
                old = y[k]
                y[k] = (old + push * (x[k] + z[k])) * keep_y
                x[k], z[k] = (x[k] + push * old) * keep_x, (z[k] + push * old) * keep
            _learn_biases(users, user, items, item, error, rate)
        kept = np.float32(np.float64(keep) ** len(own))
        for item in own:
            for k in range(size):
                implicit[item, k] = kept * implicit[item, k] + norm * (z[k] - kept * first[k])
