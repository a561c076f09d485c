"""Loads TensorFlow for the trainers. Nothing that serves requests may call this."""

import contextlib
import os
from typing import Any


def load_keras() -> tuple[Any, Any]:
    """Import and return `(tensorflow, keras)`, quiet and sized to this process's cores."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN announces itself on stderr, and its sums vary from run to run.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    import keras
    import tensorflow

    tensorflow.get_logger().setLevel("ERROR")
    cores = max(usable_cores() // 2, 1)  # its operations are small, and the rest of a run needs the others
    # The counts are fixed once TensorFlow has run its first operation.
    with contextlib.suppress(RuntimeError):
        tensorflow.config.threading.set_intra_op_parallelism_threads(cores)
        tensorflow.config.threading.set_inter_op_parallelism_threads(usable_cores())
    return tensorflow, keras


def usable_cores() -> int:
    return os.process_cpu_count() or 1
