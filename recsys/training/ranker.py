"""Fits the ranker in Keras, with a listwise softmax loss."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from recsys.kernel import Array, kernel
from recsys.pipeline.ranker import SMOOTH_SLOPE, inputs
from recsys.training.ahead import ahead
from recsys.training.keras_setup import load_keras
from recsys.training.rows import WIDTH, Row

Arrays = Mapping[str, Array]
_UNITS = (96, 32)
_DESIGN = ("opinions", "context", "slope")  # what a ranker must share with one that it goes on from
_BATCH, _EPOCHS, _MIN_STEPS = 64, 4, 300
_PARTS = 4  # of a batch, which run side by side and each fit in the processor's cache
_RATE, _WEIGHT_DECAY = 8e-3, 0.5
_WARM_RATE = 2.5e-3  # low enough to keep about half of what earlier runs taught
# A second output learns the items chosen soon after. It is thrown away, but its many labels teach the
# hidden layers far more than one label a row can.
_OUTPUT_WEIGHTS = np.array([1, 3], np.float32)


def train_ranker(
    opinions: list[str], context: list[str], rows: list[Row], previous: Arrays | None
) -> dict[str, Array]:
    """Turns each row's raw features into inputs in place, since they are most of the trainer's memory."""
    scaling = _scaling(rows)
    labels = np.array([row.labels for row in rows])
    labels *= _OUTPUT_WEIGHTS / labels.sum(axis=1).mean(axis=0).clip(1e-6)
    for k, row in enumerate(rows):
        values = inputs(row.raw, row.best, scaling)
        rows[k] = row._replace(raw=_as_bfloat16(values))
    arrays = {"opinions": np.array(opinions), "context": np.array(context), "scaling": scaling}
    arrays["slope"] = np.array(SMOOTH_SLOPE)
    if previous and not all(np.array_equal(previous.get(key, ()), arrays[key]) for key in _DESIGN):
        previous = None
    network = _fit([row.raw for row in rows], np.array([row.offsets for row in rows]), labels, previous)
    for k, layer in enumerate(network.layers):
        arrays[f"weights{k}"], arrays[f"biases{k}"] = layer.get_weights()
    return arrays | {"weights2": arrays["weights2"][:, :1], "biases2": arrays["biases2"][:1]}


@kernel
def _as_bfloat16(values: Array) -> Array:
    """Their bits, transposed. NumPy's conversion to its own 16-bit floats takes several times as long."""
    bits, out = values.view(np.uint32), np.empty(values.shape[::-1], np.uint16)
    for column in range(len(out)):
        for row in range(len(bits)):
            out[column, row] = (bits[row, column] + 0x8000) >> 16
    return out


def _scaling(rows: list[Row]) -> Array:
    """Each feature's unit, which is a small value of it, then its mean and deviation once squashed."""
    sample = np.hstack([row.raw for row in rows[:: max(len(rows) // 1000, 1)]])
    scaling = np.tile(np.array([1, 0, 64], np.float32), (len(sample), 1))
    for signal, values in enumerate(np.abs(sample)):
        if len(present := values[values > 1e-20]):
            scaling[signal, 0] = max(np.quantile(present, 0.25), present.max() * 1e-5)
    squashed = 64 * inputs(sample, np.zeros(0, np.float32), scaling)
    for signal, known in enumerate(~np.isnan(sample)):
        values = squashed[signal, known] if known.any() else np.zeros(1)
        # A feature that never varied here must not matter if it does later.
        scaling[signal, 1:] = values.mean(dtype=np.float64), values.std() if np.ptp(values) > 1e-4 else 1e30
    return scaling


def _network(features: int, previous: Arrays | None) -> Any:
    tf, keras = load_keras()

    @tf.custom_gradient  # TensorFlow's own would take twice the passes over its input
    def activate(sums: Any) -> tuple[Any, Any]:
        shifted = sums * SMOOTH_SLOPE + 0.5
        gates = tf.clip_by_value(shifted, 0, 1)
        return sums * gates, lambda upstream: upstream * tf.where(gates == shifted, 2 * gates - 0.5, gates)

    network = keras.Sequential([keras.Input((features,))])
    for k, (units, activation) in enumerate([(units, activate) for units in _UNITS] + [(2, None)]):
        start = keras.initializers.GlorotUniform(k)
        network.add(
            layer := keras.layers.Dense(units, activation, kernel_initializer=start, name=f"layer{k}")
        )
        if previous:  # of which both outputs start from the one that was kept
            layer.kernel.assign(np.broadcast_to(previous[f"weights{k}"], layer.kernel.shape))
            layer.bias.assign(np.broadcast_to(previous[f"biases{k}"], units))
    return network


def _fit(values: list[Array], offsets: Array, labels: Array, previous: Arrays | None) -> Any:
    tf, keras = load_keras()
    count, network = len(values), _network(values[0].shape[1], previous)
    steps = max(_EPOCHS * count // _BATCH, _MIN_STEPS)
    # Muon gets as far as Adam does in half the steps.
    optimizer = keras.optimizers.Muon(
        keras.optimizers.schedules.CosineDecay(_WARM_RATE if previous else _RATE, steps),
        weight_decay=_WEIGHT_DECAY,
        adam_weight_decay=_WEIGHT_DECAY,
        ns_steps=3,
        exclude_layers=[network.layers[-1].name],
    )
    optimizer.build(network.trainable_variables)

    def loss(values: Any, offsets: Any, labels: Any) -> Any:
        outputs = tf.reshape(network(tf.cast(tf.bitcast(values, tf.bfloat16), tf.float32)), (-1, WIDTH, 2))
        logits = tf.transpose(outputs, (0, 2, 1)) + offsets[:, None]
        return -tf.reduce_sum(tf.transpose(labels, (0, 2, 1)) * tf.nn.log_softmax(logits)) / _BATCH

    @tf.function(autograph=False)
    def step(*batch: Any) -> None:
        with tf.GradientTape() as tape:
            total = tf.add_n(list(map(loss, *(tf.split(each, _PARTS) for each in batch), strict=True)))
        optimizer.apply(tape.gradient(total, network.trainable_variables), network.trainable_variables)

    def batches() -> Iterator[tuple[Any, ...]]:
        rng = np.random.default_rng(0)
        order = np.concatenate([rng.permutation(count) for _ in range(steps * _BATCH // count + 1)])
        for rows in order[: steps * _BATCH].reshape(steps, _BATCH):
            gathered = np.concatenate([values[k] for k in rows]), offsets[rows], labels[rows]
            yield tuple(map(tf.convert_to_tensor, gathered))

    for batch in ahead(batches()):
        step(*batch)
    return network
