"""The two Keras networks and their training step. Importing this loads TensorFlow."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from recsys.kernel import Array
from recsys.models.towers import TowersConfig
from recsys.models.towers_inputs import POOLS
from recsys.training.keras_setup import load_keras
from recsys.training.towers_losses import Tensor, sigmoid_loss, softmax_loss, squared_loss

tf, keras = load_keras()


def build_tower(side: str, blocks: int, config: TowersConfig, rng: np.random.Generator) -> Any:
    """A tower over `blocks` embeddings. It starts as their plain sum, which learns from the first step."""
    hidden = inputs = keras.Input((blocks * config.embedding,))
    for depth, units in enumerate(config.layers):
        last = depth == len(config.layers) - 1
        start = "zeros" if last else keras.initializers.HeUniform(int(rng.integers(2**31)))
        layer = keras.layers.Dense(units, None if last else "relu", kernel_initializer=start, name=str(depth))
        hidden = layer(hidden)
    skip = keras.layers.Dense(config.layers[-1], use_bias=False, kernel_initializer="zeros", name="skip")
    outputs = keras.layers.UnitNormalization(name="unit")(hidden + skip(inputs))
    skip.set_weights([np.tile(np.eye(config.embedding, config.layers[-1]), (blocks, 1)) / blocks])
    return keras.Model(inputs, outputs, name=side)


class Network:
    def __init__(self, config: TowersConfig, labels: Array, rng: np.random.Generator) -> None:
        self._config = config
        self.user = build_tower("user", POOLS + 1, config, rng)
        self.item = build_tower("item", 1, config, rng)
        # Ratings are learned in standard units, so that one learning rate suits every scale.
        rated = config.loss == "squared"
        self._mean, self._spread = (float(labels.mean()), float(labels.std()) or 1.0) if rated else (0.0, 1.0)
        self._pace = 15 if rated else 1  # of the scale, which for ratings starts small and may have far to go
        # A logarithm keeps the scale positive, so that the best cosine is always the best score.
        self._log_scale = keras.Variable(np.log(0.5 if rated else 5.0) / self._pace, dtype="float32")
        self._bias = keras.Variable(0.0, dtype="float32")
        self._named = {}
        for tower in (self.user, self.item):
            self._named[f"{tower.name}.skip"] = tower.get_layer("skip").kernel
            for depth in range(len(config.layers)):
                layer = tower.get_layer(str(depth))
                self._named[f"{tower.name}.kernel{depth}"] = layer.kernel
                self._named[f"{tower.name}.bias{depth}"] = layer.bias
        self._trained = [
            *self._named.values(),
            *([] if config.loss == "softmax" else [self._log_scale, self._bias]),
        ]
        self._optimizer = keras.optimizers.Adam(config.learning_rate, beta_2=0.99)
        self._optimizer.build(self._trained)
        self._compiled: dict[bool, Any] = {}

    @staticmethod
    def answers(columns: Array, targets: Array) -> list[Tensor]:
        """User b chose item `columns[b]`. `targets` are the softmax's offsets, or else the labels."""
        return [tf.convert_to_tensor(columns), tf.convert_to_tensor(targets)]

    def step(
        self, users: Array, items: Array, answers: list[Tensor], pace: float, deep: bool
    ) -> tuple[Array, Array]:
        """Learns from one batch, at `pace` times the learning rate. Returns the gradients of both inputs.

        Until the first `deep` step the dense layers give zero, so a step can skip them and cost half.
        """
        if deep not in self._compiled:
            matrix, places = tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)
            signature = matrix, matrix, places, tf.TensorSpec(None), tf.TensorSpec([])
            function = tf.function(partial(self._step, deep), autograph=False)
            self._compiled[deep] = function.get_concrete_function(*signature)
        *inputs, rate = map(tf.convert_to_tensor, (users, items, np.float32(pace)))
        of_users, of_items = self._compiled[deep](*inputs, *answers, rate)
        return np.asarray(of_users), np.asarray(of_items)

    def load(self, arrays: Mapping[str, Array]) -> None:
        for name, variable in self._named.items():
            variable.assign(arrays[name])
        self._log_scale.assign(np.log(arrays["scale"] / self._spread) / self._pace)
        self._bias.assign((arrays["bias"] - self._mean) / self._spread)

    def export(self) -> dict[str, Array]:
        return {name: variable.numpy() for name, variable in self._named.items()} | {
            "scale": np.array(np.exp(self._pace * self._log_scale.numpy()) * self._spread, np.float32),
            "bias": np.array(self._bias.numpy() * self._spread + self._mean, np.float32),
        }

    def _step(
        self, deep: bool, users: Tensor, items: Tensor, columns: Tensor, targets: Tensor, pace: Tensor
    ) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch([users, items])
            vectors = [
                tower(inputs) if deep else tower.get_layer("unit")(tower.get_layer("skip")(inputs))
                for tower, inputs in ((self.user, users), (self.item, items))
            ]
            loss = self._loss(vectors[0], vectors[1], columns, targets)
        of_users, of_items, *gradients = tape.gradient(loss, [users, items, *self._trained])
        self._optimizer.learning_rate = pace * self._config.learning_rate
        self._optimizer.apply_gradients(
            [pair for pair in zip(gradients, self._trained, strict=True) if pair[0] is not None]
        )
        return of_users, of_items

    def _loss(self, users: Tensor, items: Tensor, columns: Tensor, targets: Tensor) -> Tensor:
        if self._config.loss == "softmax":
            return softmax_loss(users, items, columns, targets, self._config.temperature)
        loss = sigmoid_loss if self._config.loss == "sigmoid" else squared_loss
        labels = (targets - self._mean) / self._spread
        return loss(
            users, tf.gather(items, columns), labels, tf.exp(self._pace * self._log_scale), self._bias
        )
