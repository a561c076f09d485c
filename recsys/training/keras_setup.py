"""Loads TensorFlow for the trainers. Nothing that serves requests may call this."""

import contextlib
import os
from typing import Any


def load_keras() -> tuple[Any, Any]:
    """Import and return `(tensorflow, keras)`, quiet and sized to the cores this process may use."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself on stderr, and its sums vary from run to run.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    import tensorflow

    tensorflow.get_logger().setLevel("ERROR")
    cores = _usable_cores()
    # The counts are fixed once TensorFlow has run its first operation.
    with contextlib.suppress(RuntimeError):
        tensorflow.config.threading.set_intra_op_parallelism_threads(cores)
        tensorflow.config.threading.set_inter_op_parallelism_threads(cores)
    return tensorflow, keras


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
