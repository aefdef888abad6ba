"""Which rows make each batch, and in which shape. For training this is a pure function of the seed and the step."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rcqa_jax.batch import Tensor
from rcqa_jax.datasets.rows import Rows

# A slot of a batch that holds no row.
FILLER = -1
LENGTH_STEP, TABLE_STEP = 8, 128
# Every bucket is compiled, which is only worth it for this many batches.
MIN_BATCHES_PER_BUCKET = 50
# The few longer questions go to the last bucket, so that the others need not pad to them.
USUAL_QUESTIONS = 0.995
# Room in a word table beyond the first epoch's need, so that later epochs fit the same shape.
TABLE_HEADROOM = 1.08


class Shape(NamedTuple):
    context: int  # with the null token
    question: int
    words: int  # the size of each device's table of distinct words


class Planned(NamedTuple):
    rows: np.ndarray  # [devices, rows on each]
    shape: Shape


def round_up(value: float, step: int) -> int:
    return max(math.ceil(value / step), 1) * step


def token_matrix(tokens: Tensor, starts: Tensor, lengths: Tensor, width: int, xp: Any = np) -> Tensor:
    """Ranges of `tokens` as the rows of a matrix, padded with the null word."""
    steps = xp.asarray(xp.cumsum(xp.ones([width], np.int32)) - 1, np.int32)  # TensorFlow's arange takes no tensor.
    return xp.take(tokens, starts[..., None] + steps, mode="clip") * xp.asarray(steps < lengths[..., None], np.int32)


def distinct_words(rows: Rows, chosen: np.ndarray) -> int:
    """The most distinct words, with the null word, that any device gets from [devices, rows]."""
    texts = (rows.context_start, rows.context_length), (rows.question_start, rows.question_length)
    ranges = [(start[chosen], length[chosen] * (chosen != FILLER)) for start, length in texts]
    parts = [token_matrix(rows.tokens, start, length, length.max() + 1) for start, length in ranges]
    ordered = np.sort(np.concatenate(parts, axis=-1).reshape(len(chosen), -1))
    return int(np.count_nonzero(np.diff(ordered), axis=1).max()) + 1


def in_batches(order: np.ndarray, batch_size: int, devices: int) -> np.ndarray:
    """[batches, devices, rows on each], with the last batch filled up."""
    filled = np.pad(order, (0, -len(order) % batch_size), constant_values=FILLER)
    return filled.reshape(-1, devices, batch_size // devices)


def bucket_bounds(lengths: np.ndarray, count: int) -> list[int]:
    """At most `count` padded lengths that leave the least padding, by dynamic programming."""
    sizes, members = np.unique(-(-lengths // LENGTH_STEP) * LENGTH_STEP, return_counts=True)
    before = np.append(0, members.cumsum())
    # best[i]: the least tokens, and the bounds that give them, for the rows of the first i sizes.
    best: list[tuple[float, list[int]]] = [(0, [])] + [(math.inf, [])] * len(sizes)
    for _ in range(count):
        best = [best[0]] + [
            min((best[j][0] + (before[i] - before[j]) * size, [*best[j][1], int(size)]) for j in range(i))
            for i, size in enumerate(sizes, 1)
        ]
    return best[-1][1]


class TrainingPlan:
    """Each epoch shuffles the rows, groups them by bucket, cuts them into batches and shuffles those.

    The rows of a step do not depend on the number of devices or hosts.
    """

    def __init__(self, rows: Rows, batch_size: int, buckets: int, seed: int, devices: int) -> None:
        self._rows, self._batch_size, self._seed, self._devices = rows, batch_size, seed, devices
        self.steps_per_epoch = math.ceil(len(rows) / batch_size)
        lengths = rows.context_length + 1
        bounds = bucket_bounds(lengths, min(buckets, max(self.steps_per_epoch // MIN_BATCHES_PER_BUCKET, 1)))
        usual, longest = (round_up(np.quantile(rows.question_length, q), 4) for q in (USUAL_QUESTIONS, 1))
        self._bucket_of = np.where(rows.question_length > usual, len(bounds) - 1, np.searchsorted(bounds, lengths))
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffled)

        _, bucket_of_batch, words = self._epoch(0)
        self.shapes = {
            int(bucket): Shape(
                context=bounds[bucket],
                question=longest if bucket == len(bounds) - 1 else usual,
                words=round_up(words[bucket_of_batch == bucket].max() * TABLE_HEADROOM, TABLE_STEP),
            )
            for bucket in np.unique(bucket_of_batch)
        }

    def __getitem__(self, step: int) -> Planned:
        epoch, index = divmod(step, self.steps_per_epoch)
        batches, buckets, words = self._epoch(epoch)
        shape = self.shapes[buckets[index]]
        # The rare batch with more words than any of the first epoch costs a compilation, and stays correct.
        return Planned(batches[index], shape._replace(words=round_up(words[index], shape.words)))

    def between(self, start: int, stop: int, devices: slice = slice(None)) -> Iterator[Planned]:
        """The steps' batches, or the share of them that belongs to some of the devices."""
        for step in range(start, stop):
            rows, shape = self[step]
            yield Planned(rows[devices], shape)

    def _shuffled(self, epoch: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random = np.random.RandomState([self._seed, epoch])  # Its stream, unlike a Generator's, is frozen for good.
        order = random.permutation(len(self._rows))
        # A bucket's leftover rows share a batch with the next bucket's first, so only one batch is partial.
        batches = in_batches(order[np.argsort(self._bucket_of[order], kind="stable")], self._batch_size, self._devices)
        batches = batches[random.permutation(len(batches))]
        buckets = np.where(batches == FILLER, 0, self._bucket_of[batches]).max(axis=(1, 2))
        return batches, buckets, np.array([distinct_words(self._rows, batch) for batch in batches])


def inference_plan(rows: Rows, batch_size: int, devices: int) -> list[Planned]:
    """Every row once, by length, in shapes from a short fixed ladder so that new text rarely needs a compilation."""
    if not len(rows):
        return []
    per_device = min(_power(math.ceil(len(rows) / devices), 1, base=4), max(batch_size // devices, 1))
    batches = in_batches(np.argsort(rows.context_length, kind="stable"), per_device * devices, devices)
    rungs = np.array([_rung(rows.context_length[batch[batch != FILLER]].max() + 1) for batch in batches])
    plan = []
    for rung in np.unique(rungs).tolist():
        group = batches[rungs == rung]
        question = _power(rows.question_length[group[group != FILLER]].max(), 32)
        # A single row's shape follows from its length alone.
        words = rung + question if per_device == 1 else _power(max(distinct_words(rows, b) for b in group), 256)
        plan += [Planned(batch, Shape(rung, question, words)) for batch in group]
    return plan


def _power(value: int, least: int, base: int = 2) -> int:
    """The first of least, least * base, ... that is at least `value`."""
    return least if least >= value else _power(value, least * base, base)


def _rung(length: int) -> int:
    """64, 128, 192, 256, then steps of 160, which fit the default window of 400 tokens."""
    return round_up(length, 64) if length <= 256 else 256 + round_up(length - 256, 160)
