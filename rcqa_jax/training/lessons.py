"""What each row teaches beyond its one span: which kind of "no" it is, and what a teacher makes of it."""

import collections

import numpy as np

from rcqa_jax.batch import Batch, Lesson
from rcqa_jax.config import Config
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.rewording import REWORDED
from rcqa_jax.datasets.rows import Rows
from rcqa_jax.datasets.teaching import opinions
from rcqa_jax.text.teacher import CHOICES, Opinion


def lessons(corpus: Corpus, given: int, rows: Rows, config: Config) -> Lesson | None:
    """For all rows. The corpus's first `given` examples are the data's own, and augmentation made the rest."""
    weight = config.data.teacher_weight if config.data.teacher else 0
    if not weight and not config.model.relevance_head:
        return None
    examples, has_answer = [corpus.examples[index] for index in rows.example], rows.span[:, 0] > 0
    is_unanswerable = np.array([not example.answers for example in examples]) & (rows.example < given)
    near_miss = is_unanswerable & config.data.near_misses
    places, shares = np.ones((len(rows), 2, 1 + CHOICES), np.int32), np.zeros((len(rows), 2, 1 + CHOICES), np.float32)
    places[has_answer, :, 0], shares[has_answer, :, 0] = rows.span[has_answer], 1
    is_judged = [not example.id.endswith(REWORDED) for example in examples]
    lesson = Lesson(
        places, shares, *(np.array(x, np.float32) for x in (~has_answer & ~near_miss, near_miss, is_judged))
    )
    if config.data.teacher and weight:
        taught = np.flatnonzero(has_answer | near_miss).tolist()
        said = opinions(config.data.teacher, (examples[row] for row in taught))
        for row in taught:
            _mix_in(lesson, row, said[examples[row].question, examples[row].context], weight, corpus, rows)
    return lesson


def with_lesson(batch: Batch, lesson: Lesson) -> Batch:
    chosen = Lesson(*(column[batch.inputs.row] for column in lesson))
    is_real = batch.targets.weight[:, None, None] > 0
    return batch._replace(targets=batch.targets._replace(lesson=chosen._replace(places=chosen.places * is_real)))


def _mix_in(lesson: Lesson, row: int, opinion: Opinion, weight: float, corpus: Corpus, rows: Rows) -> None:
    """On a near miss, it also teaches the span that nearly answers."""
    lesson.near_miss[row] += weight * (opinion.no_answer - lesson.near_miss[row])
    window = slice(rows.context_start[row], rows.context_start[row] + rows.context_length[row])
    starts, ends = corpus.offsets[window], corpus.ends[window]
    for side, choices in enumerate((opinion.starts, opinion.ends)):
        found = collections.defaultdict[int, float](float)
        for character, probability in choices:
            if len(starts) and starts[0] - 1 <= character - side < ends[-1]:
                token = starts.searchsorted(character) - 1 if side else ends.searchsorted(character, side="right")
                found[max(int(token), 0) + 1] += probability
        if total := sum(found.values()):
            lesson.shares[row, side, 0] *= 1 - weight
            lesson.places[row, side, 1 : 1 + len(found)] = list(found)
            lesson.shares[row, side, 1 : 1 + len(found)] = [weight * each / total for each in found.values()]
