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

    @tf.custom_gradient  # TensorFlow's own fused loss is not vectorised, and would take most of a step
    def loss(scaled: Tensor, items: Tensor) -> tuple[Tensor, Any]:
        logits = tf.matmul(scaled, items, transpose_b=True) + offsets

        def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
            shares, each = tf.nn.softmax(logits), upstream / tf.cast(tf.shape(scaled)[0], tf.float32)
            pulled = tf.math.unsorted_segment_sum(scaled, columns, tf.shape(items)[0])
            of_users = tf.matmul(shares, items) - tf.gather(items, columns)
            return each * of_users, each * (tf.matmul(shares, scaled, transpose_a=True) - pulled)

        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(columns, logits)), gradients

    return loss(users / temperature, items)


def sigmoid_loss(users: Tensor, items: Tensor, labels: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Row b of `users` (B, d) and of `items` (B, d) has the label 0 or 1."""
    logits = scale * tf.reduce_sum(users * items, axis=1) + bias
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))


def squared_loss(users: Tensor, items: Tensor, ratings: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    """Row b of `users` (B, d) and of `items` (B, d) has that rating."""
    return tf.reduce_mean(tf.square(scale * tf.reduce_sum(users * items, axis=1) + bias - ratings))
