"""Asks questions again of a sentence or two, since people's passages are often far shorter than a paragraph."""

import functools
import re

import numpy as np

from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.text.tokens import TOKENIZERS

MAX_SENTENCES = 3
# Of the crops without the answer, the share that come from the question's own context.
NEARBY = 0.3

_SENTENCE_START = re.compile(r"(?<=[a-z0-9)]{2}[.!?] )(?=[A-Z])")


def with_crops(corpus: Corpus, config: DataConfig, random: np.random.RandomState) -> Corpus:
    """Each chosen question gets one crop with its answer and one without, so that length says nothing."""
    crops = []
    for example in corpus.examples:
        gold = example.answers[0] if example.answers else None
        if not gold or gold.start is None or random.random_sample() >= config.cropped_contexts:
            continue
        start, end = _sentences_around(example.context, gold.start, gold.start + len(gold.text), random)
        crops.append(
            example._replace(context=example.context[start:end], answers=(Gold(gold.text, gold.start - start),))
        )
        other = example if random.random_sample() < NEARBY else corpus.examples[random.randint(len(corpus))]
        if without := _crop_without(other.context, example, random):
            crops.append(example._replace(context=without, answers=()))
    split = functools.partial(TOKENIZERS[config.tokens], is_asked=True)  # type: ignore[call-arg]
    return corpus.joined(Corpus.from_examples(crops, corpus.language, split=split)) if crops else corpus


def _crop_without(context: str, example: Example, random: np.random.RandomState) -> str | None:
    for place in random.randint(len(context) + 1, size=MAX_SENTENCES):
        crop = context[slice(*_sentences_around(context, place, place, random))]
        if not any(gold.text.lower() in crop.lower() for gold in example.answers or ()):
            return crop
    return None


def _sentences_around(text: str, start: int, end: int, random: np.random.RandomState) -> tuple[int, int]:
    cuts = [0, *(match.start() for match in _SENTENCE_START.finditer(text)), len(text)]
    before = random.randint(extra := random.randint(MAX_SENTENCES) + 1)
    earlier, later = [cut for cut in cuts if cut <= start], [cut for cut in cuts if cut >= end and cut > start]
    return earlier[-before - 1 :][0], (later or [len(text)])[: extra - before][-1]
