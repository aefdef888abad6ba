"""The tf.data pipeline that feeds training: it gathers, pads and prefetches the batches of a plan."""

import concurrent.futures
import contextlib
import functools
import importlib.util
from collections.abc import Iterable, Iterator
from types import ModuleType

from rcqa_jax.batch import Batch, Tensor, Words
from rcqa_jax.datasets.collate import collate
from rcqa_jax.datasets.plan import Planned, Shape
from rcqa_jax.datasets.rows import Rows

PREFETCHED_BATCHES = 4


@functools.cache
def tensorflow() -> ModuleType | None:
    """TensorFlow with no accelerator in sight, since it would take that memory from JAX. None if not installed."""
    if importlib.util.find_spec("tensorflow") is None:
        return None
    import tensorflow as tf

    for kind in ("GPU", "TPU"):
        with contextlib.suppress(RuntimeError):  # The calling program has already started TensorFlow its own way.
            tf.config.set_visible_devices([], kind)
    return tf


def training_batches(rows: Rows, words: Words, plan: Iterable[Planned]) -> Iterator[Batch]:
    tf = tensorflow()
    return numpy_batches(rows, words, plan) if tf is None else tf_batches(tf, rows, words, plan)


def numpy_batches(rows: Rows, words: Words, plan: Iterable[Planned]) -> Iterator[Batch]:
    """Collates each batch in a thread while the one before is in use."""
    remaining = (collate(rows, words, planned) for planned in plan)
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(next, remaining, None)
        while (batch := upcoming.result()) is not None:
            upcoming = thread.submit(next, remaining, None)
            yield batch


def tf_batches(tf: ModuleType, rows: Rows, words: Words, plan: Iterable[Planned]) -> Iterator[Batch]:
    rows, words = Rows(*map(tf.constant, vars(rows).values())), Words(*map(tf.constant, words))

    def gather(planned_rows: Tensor, shape: Tensor) -> Batch:
        return collate(rows, words, Planned(planned_rows, Shape(*tf.unstack(shape))), tf.experimental.numpy)

    signature = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([3], tf.int32)
    steps = tf.data.Dataset.from_generator(
        lambda: ((step.rows, list(step.shape)) for step in plan), output_signature=signature
    )
    options = tf.data.Options()
    options.threading.private_threadpool_size = 1  # The cores belong to the model.
    dataset = steps.map(tf.autograph.experimental.do_not_convert(gather)).prefetch(PREFETCHED_BATCHES)
    return dataset.with_options(options).as_numpy_iterator()
