"""The three losses. Each sees matrices of unit vectors, and knows nothing of the towers."""

from typing import Any

from recsys.training.keras_setup import load_keras

tf, _ = load_keras()
Tensor = Any


def softmax_loss(
    users: Tensor, items: Tensor, columns: Tensor, offsets: Tensor, temperature: float
) -> Tensor:
    """Each of `users` (B, d) must pick its own row of `items` (n, d), which `columns` (B,) names.

    `offsets` (B, n) is added to the logits: −log Q corrects for popular items being in more batches,
    and a large negative number masks an item that is no true negative.
    """
    logits = tf.matmul(users / temperature, items, transpose_b=True) + offsets
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(columns, logits))


def sigmoid_loss(users: Tensor, items: Tensor, labels: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Row b of `users` (B, d) and of `items` (B, d) has the label 0 or 1."""
    logits = scale * tf.reduce_sum(users * items, axis=1) + bias
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))


def squared_loss(users: Tensor, items: Tensor, ratings: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Row b of `users` (B, d) and of `items` (B, d) has that rating."""
    return tf.reduce_mean(tf.square(scale * tf.reduce_sum(users * items, axis=1) + bias - ratings))
