"""Makes a training set more like real use: questions typed casually, and contexts that are beside the point."""

import collections
import dataclasses
import math

import numpy as np

from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.cropping import with_crops
from rcqa_jax.datasets.rewording import with_variants
from rcqa_jax.text.vocabulary import numbered

# A negative is the likeliest of this many contexts, since a reader is only shown those that look relevant.
DRAWS = 8


def augmented(corpus: Corpus, config: DataConfig, seed: int) -> Corpus:
    random = np.random.RandomState(seed)  # Its stream is frozen for good, so a run resumes on the same examples.
    if config.cropped_contexts:
        corpus = with_crops(corpus, config, random)
    corpus = with_variants(corpus, config, random)
    if config.negatives:
        corpus = _with_negatives(corpus, config.negatives, random)
    if config.casual_questions:
        corpus = _with_casual_questions(corpus, config.casual_questions, random)
    return corpus


def _with_negatives(corpus: Corpus, share: float, random: np.random.RandomState) -> Corpus:
    """Asks answerable questions again of a context without their answer, from their own document or from another."""
    first_asked = np.unique(corpus.context_of, return_index=True)[1].tolist()  # one example for each context
    by_title = collections.defaultdict(list)
    for index in first_asked:
        by_title[corpus.examples[index].title].append(index)

    lower = numbered([word.lower() for word in corpus.words])

    def words_of(text: int) -> set[int]:
        return set(lower[corpus.tokens[corpus.extent(text)]].tolist())

    contexts_with = collections.Counter(word for index in first_asked for word in words_of(corpus.context_of[index]))

    def relevance(question: int, context: int) -> float:
        shared = words_of(corpus.question_of[question]) & words_of(corpus.context_of[context])
        return math.fsum(math.log(len(first_asked) / contexts_with[word]) for word in shared)

    asked, contexts = [], []
    for index, example in enumerate(corpus.examples):
        if not example.answers or random.random_sample() >= share:
            continue
        pool = (random.random_sample() < 0.5 and by_title[example.title]) or first_asked
        drawn = [
            pool[place]
            for place in random.randint(len(pool), size=DRAWS)
            if not any(gold.text.lower() in corpus.examples[pool[place]].context.lower() for gold in example.answers)
        ]
        if drawn:
            asked.append(index)
            contexts.append(max(drawn, key=lambda context: relevance(index, context)))

    negatives = [
        corpus.examples[index]._replace(context=corpus.examples[context].context, answers=())
        for index, context in zip(asked, contexts, strict=True)
    ]
    return dataclasses.replace(
        corpus,
        examples=[*corpus.examples, *negatives],
        context_of=np.append(corpus.context_of, corpus.context_of[contexts]),
        question_of=np.append(corpus.question_of, corpus.question_of[asked]),
    )


def _with_casual_questions(corpus: Corpus, share: float, random: np.random.RandomState) -> Corpus:
    """Lower-cases questions' tokens and takes away their question marks."""
    questions = np.setdiff1d(corpus.question_of, corpus.context_of)
    is_chosen = np.zeros(len(corpus.bounds) - 1, bool)
    is_chosen[questions] = (random.random_sample(len(questions)) < share) & (corpus.lengths(questions) > 1)

    words = {word: index for index, word in enumerate(corpus.words)}
    tokens, is_casual = corpus.tokens.copy(), np.repeat(is_chosen, np.diff(corpus.bounds))
    tokens[is_casual] = [words.setdefault(corpus.words[token].lower(), len(words)) for token in tokens[is_casual]]
    lasts = corpus.bounds[1:][is_chosen] - 1
    marks = lasts[tokens[lasts] == words.get("?", -1)]
    return dataclasses.replace(
        corpus,
        words=list(words),
        tokens=np.delete(tokens, marks),
        offsets=np.delete(corpus.offsets, marks),
        ends=np.delete(corpus.ends, marks),
        bounds=corpus.bounds - marks.searchsorted(corpus.bounds),
    )
