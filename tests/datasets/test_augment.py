import numpy as np
import pytest

from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.augment import augmented
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.datasets.rows import training_rows
from rcqa_jax.datasets.sources import load_examples


@pytest.fixture(scope="module")
def sample():
    return Corpus.from_examples(load_examples("sample", "train"))


def texts(corpus, numbers):
    return [[corpus.words[token] for token in corpus.tokens[corpus.extent(text)]] for text in numbers]


def test_by_default_nothing_changes(sample):
    assert augmented(sample, DataConfig(), 0) is sample


def test_a_negative_asks_an_answerable_question_of_a_context_without_its_answer(sample):
    corpus = augmented(sample, DataConfig(negatives=0.5), 0)
    originals = {example.id: example for example in sample.examples}
    assert corpus.examples[: len(sample)] == list(sample.examples)
    negatives = corpus.examples[len(sample) :]
    assert 0.2 < len(negatives) / sum(bool(example.answers) for example in sample.examples) < 0.6
    for negative in negatives:
        assert negative.answers == ()
        assert originals[negative.id].answers[0].text.lower() not in negative.context.lower()
    fresh = Corpus.from_examples(corpus.examples)
    assert texts(corpus, corpus.context_of) == texts(fresh, fresh.context_of)
    assert texts(corpus, corpus.question_of) == texts(fresh, fresh.question_of)


def test_a_negative_prefers_a_context_that_shares_the_questions_words():
    asked = [Example(str(n), "Hale built the wall.", "Who built the wall?", (Gold("Hale", 0),)) for n in range(50)]
    others = [Example(text, text, "Why?", ()) for text in ("The wall fell.", "It rained.")]
    negatives = augmented(Corpus.from_examples(asked + others), DataConfig(negatives=0.9), 0).examples[52:]
    assert np.mean([example.context == "The wall fell." for example in negatives]) > 0.85


def test_a_single_context_has_no_negatives():
    corpus = Corpus.from_examples([Example("a", "Hale built it.", "Who?", (Gold("Hale", 0),))])
    assert len(augmented(corpus, DataConfig(negatives=0.99, casual_questions=0.99), 0)) == 1


def test_casual_questions_lose_case_and_question_mark_and_leave_contexts_and_answers_alone(sample):
    corpus = augmented(sample, DataConfig(casual_questions=0.3), 0)
    pairs = list(zip(texts(sample, sample.question_of), texts(corpus, corpus.question_of), strict=True))
    changed = [(before, after) for before, after in pairs if before != after]
    assert len(changed) / len(pairs) == pytest.approx(0.3, abs=0.08)
    assert all([*after, "?"] == [word.lower() for word in before] for before, after in changed)
    assert texts(corpus, corpus.context_of) == texts(sample, sample.context_of)
    np.testing.assert_array_equal(*(training_rows(each, DataConfig())[0].span for each in (corpus, sample)))


def test_the_seed_decides(sample):
    first, again, other = (augmented(sample, DataConfig(negatives=0.3), seed).examples for seed in (1, 1, 2))
    assert first == again != other
