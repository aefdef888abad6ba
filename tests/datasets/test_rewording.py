import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcqa_jax.config import DataConfig
from rcqa_jax.datasets import rewording
from rcqa_jax.datasets.augment import augmented
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold

CONTEXT = "Hale constructed the huge wall in 1868."
EXAMPLE = Example("1", CONTEXT, "When was the huge wall constructed by Hale?", (Gold("1868", 34),), "Skarn_town")
WORDS = EXAMPLE.question.replace("?", " ?").split()
SEEDS = st.integers(0, 10**6)


@given(SEEDS)
def test_keywords_are_bare_and_keep_their_order(seed):
    words = iter(["skarn", "town", "huge", "wall", "constructed", "hale", "date"])
    assert all(word in words for word in rewording.keywords(WORDS, EXAMPLE, np.random.RandomState(seed)))


def test_rewording_changes_ordinary_words_and_keeps_names():
    versions = [rewording.reworded(WORDS, EXAMPLE, np.random.RandomState(seed)) for seed in range(60)]
    assert all(words[:3] == WORDS[:3] and "Hale" in words and words[-1] == "?" for words in versions)
    assert {"enormous", "built", "skarn"} <= {word for words in versions for word in words}


@given(SEEDS)
def test_a_slip_changes_one_word_by_one_letter_at_most(seed):
    changed = [
        pair
        for pair in zip(WORDS, rewording.mistyped(WORDS, EXAMPLE, np.random.RandomState(seed)), strict=True)
        if len(set(pair)) > 1
    ]
    assert len(changed) <= 1
    assert all(abs(len(old) - len(new)) <= 1 and set(new) <= set(old) for old, new in changed)


@given(SEEDS)
def test_a_crop_is_whole_sentences_with_the_answer_in_place_or_without_it(seed):
    context = f"Gulls nest here. Seals bask. {CONTEXT} Boats leave daily. Fog is rare."
    example = EXAMPLE._replace(context=context, answers=(Gold("1868", context.index("1868")),))
    more = augmented(Corpus.from_examples([example]), DataConfig(cropped_contexts=0.9999999), seed)
    assert more.spelled(more.tokens[more.gold_span(1)[0] :][:1]) == ("1868",)
    for crop in more.examples[1:]:
        assert 1 <= crop.context.count(".") <= 3 and f". {crop.context.strip()} " in f". {context} "
        assert ("1868" in crop.context) == bool(crop.answers)


def test_variants_are_further_questions_with_the_same_answer_and_get_negatives_of_their_own_look():
    other = Example("2", "Gulls nest on the roof.", "Who built the roof?", ())
    corpus = Corpus.from_examples([EXAMPLE, other])
    shares = dict.fromkeys(("keyword_questions", "reworded_questions", "mistyped_questions", "negatives"), 0.999)
    more = augmented(corpus.joined(corpus), DataConfig(**shares), seed=1)
    assert [more.spelled(more.tokens[more.gold_span(n)[0] :][:1]) for n in (0, 2, *range(4, 10))] == [("1868",)] * 8
    negatives = range(10, len(more))
    assert {more.examples[n].context for n in negatives} == {other.context}
    assert set(more.question_of[negatives]) & set(more.question_of[4:10])
    assert more.tokens.tolist() == pytest.approx(augmented(corpus.joined(corpus), DataConfig(**shares), 1).tokens)
