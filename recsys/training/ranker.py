"""Fits the ranker in Keras, with a listwise softmax loss."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from recsys.kernel import Array
from recsys.pipeline.ranker import inputs
from recsys.training.keras_setup import load_keras
from recsys.training.rows import WIDTH, Row

_UNITS = (96, 32)
_BATCH, _EPOCHS, _MIN_STEPS = 64, 8, 300
_RATE, _WEIGHT_DECAY = 8e-3, 0.3
# A second output learns the items chosen soon after. It is thrown away, but its many labels teach the
# hidden layers far more than one label a row can.
_OUTPUT_WEIGHTS = np.array([1, 3], np.float32)


def train_ranker(opinions: list[str], context: list[str], rows: list[Row]) -> dict[str, Array]:
    """Turns each row's raw features into inputs in place, since they are most of the trainer's memory."""
    scaling = _scaling(rows)
    labels = np.array([row.labels for row in rows])
    labels *= _OUTPUT_WEIGHTS / labels.sum(axis=1).mean(axis=0).clip(1e-6)
    for k, row in enumerate(rows):
        values = inputs(row.raw[:, None], row.best[:, None].copy(), scaling, 0, np.array([WIDTH]))
        rows[k] = row._replace(raw=np.ascontiguousarray(values.T, np.float16))
    network = _fit([row.raw for row in rows], np.array([row.offsets for row in rows]), labels)
    arrays = {"opinions": np.array(opinions), "context": np.array(context), "scaling": scaling}
    for k, layer in enumerate(network.layers):
        arrays[f"weights{k}"], arrays[f"biases{k}"] = layer.get_weights()
    return arrays | {"weights2": arrays["weights2"][:, :1], "biases2": arrays["biases2"][:1]}


def _scaling(rows: list[Row]) -> Array:
    """Each feature's unit, which is a small value of it, then its mean and deviation once squashed."""
    sample = np.stack([row.raw for row in rows[:: max(len(rows) // 1000, 1)]], axis=1)
    scaling = np.tile(np.array([1, 0, 64], np.float32), (len(sample), 1))
    for signal, values in enumerate(np.abs(sample)):
        if (values > 1e-20).any():
            scaling[signal, 0] = max(np.quantile(values[values > 1e-20], 0.25), np.nanmax(values) * 1e-5)
    squashed = 64 * inputs(sample, np.zeros((0, 0), np.float32), scaling, 0, np.full(sample.shape[1], WIDTH))
    for signal, known in enumerate(~np.isnan(sample.reshape(len(sample), -1))):
        values = squashed[signal, known] if known.any() else np.zeros(1)
        # A feature that never varied here must not matter if it does later.
        scaling[signal, 1:] = values.mean(dtype=np.float64), values.std() if np.ptp(values) > 1e-4 else 1e30
    return scaling


def _fit(values: list[Array], offsets: Array, labels: Array) -> Any:
    tf, keras = load_keras()
    count, features = len(values), values[0].shape[1]
    steps = max(_EPOCHS * count // _BATCH, _MIN_STEPS)
    dense = [(units, "relu") for units in _UNITS] + [(2, None)]
    layers = [
        keras.layers.Dense(units, activation, kernel_initializer=keras.initializers.GlorotUniform(seed))
        for seed, (units, activation) in enumerate(dense)
    ]
    network = keras.Sequential([keras.Input((features,)), *layers])
    schedule = keras.optimizers.schedules.CosineDecay(_RATE, steps)
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=_WEIGHT_DECAY)
    optimizer.build(network.trainable_variables)

    @tf.function
    def step(values: Any, offsets: Any, labels: Any) -> None:
        with tf.GradientTape() as tape:
            logits = tf.reshape(network(tf.cast(values, tf.float32)), (-1, WIDTH, 2)) + offsets[:, :, None]
            loss = (
                -tf.reduce_sum(labels * (logits - tf.reduce_logsumexp(logits, axis=1, keepdims=True)))
                / _BATCH
            )
        optimizer.apply(tape.gradient(loss, network.trainable_variables), network.trainable_variables)

    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(count) for _ in range(steps * _BATCH // count + 1)])
    with ThreadPoolExecutor(1, "ranker") as beside:  # takes a step while the next is gathered
        taking: Future[Any] = beside.submit(int)
        for batch in order[: steps * _BATCH].reshape(steps, _BATCH):
            gathered = np.concatenate([values[k] for k in batch]), offsets[batch], labels[batch]
            taken, taking = taking, beside.submit(step, *map(tf.convert_to_tensor, gathered))
            taken.result()
        taking.result()
    return network
