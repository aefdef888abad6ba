"""The tf.data pipeline that feeds training: it gathers, pads and prefetches the batches of a plan."""

import concurrent.futures
import contextlib
import functools
import importlib.util
from collections.abc import Iterable, Iterator
from types import ModuleType

from rcqa_jax.batch import NULL_WORD, Batch, Tensor, Words
from rcqa_jax.datasets.collate import collate
from rcqa_jax.datasets.plan import FILLER, Planned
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
    """The same batches as `collate` gives."""
    column = {name: tf.constant(values) for name, values in vars(rows).items()}
    table = [tf.constant(values) for values in words]

    def padded(text: str, chosen: Tensor, is_real: Tensor, width: Tensor) -> tuple[Tensor, Tensor]:
        lengths = tf.gather(column[f"{text}_length"], chosen) * is_real
        starts = tf.gather(column[f"{text}_start"], chosen)
        ragged = tf.gather(column["tokens"], tf.ragged.range(starts, starts + lengths))
        return ragged.to_tensor(NULL_WORD, shape=tf.stack([tf.size(chosen), width])), lengths

    def gather(planned_rows: Tensor, shape: Tensor) -> Batch:
        context_width, question_width, table_size = tf.unstack(shape)

        def number_words(share: Tensor) -> tuple[Tensor, Tensor]:
            distinct = tf.sort(tf.unique(share).y)
            return tf.pad(distinct, [[0, table_size - tf.size(distinct)]]), tf.searchsorted(distinct, share)

        flat = tf.reshape(planned_rows, [-1])
        chosen, is_real = tf.maximum(flat, 0), tf.cast(tf.not_equal(flat, FILLER), tf.int32)
        context, context_length = padded("context", chosen, is_real, context_width - 1)
        question, question_length = padded("question", chosen, is_real, question_width)
        tokens = tf.concat([tf.fill([tf.size(chosen), 1], NULL_WORD), context, question], axis=1)
        shares = tf.reshape(tokens, [tf.shape(planned_rows)[0], -1])
        tables, positions = tf.map_fn(number_words, shares, fn_output_signature=(tf.int32, tf.int32))
        positions = tf.reshape(positions, tf.shape(tokens))
        return Batch(
            words=Words(*(tf.gather(values, tf.reshape(tables, [-1])) for values in table)),
            context=positions[:, :context_width],
            context_length=context_length + 1,
            question=positions[:, context_width:],
            question_length=question_length,
            span=tf.gather(column["span"], chosen) * is_real[:, None],
            weight=tf.cast(is_real, tf.float32),
            row=chosen,
        )

    signature = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([3], tf.int32)
    steps = tf.data.Dataset.from_generator(
        lambda: ((step.rows, list(step.shape)) for step in plan), output_signature=signature
    )
    options = tf.data.Options()
    options.threading.private_threadpool_size = 1  # The cores belong to the model.
    dataset = steps.map(tf.autograph.experimental.do_not_convert(gather)).prefetch(PREFETCHED_BATCHES)
    return dataset.with_options(options).as_numpy_iterator()
