import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcqa_jax import Reader
from rcqa_jax.config import settings
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.storage.load import load_trained
from rcqa_jax.text.tokens import clean_tokens, plain_tokens
from tests.helpers import INPUTS


@pytest.mark.parametrize(
    ("text", "words", "sources"),
    [
        ("The ﬁrst oﬃce.", "The first office .", "The|ﬁrst|oﬃce|."),
        ("trea\u00adty trea\u00ad\nty", "treaty treaty", "trea\u00adty|trea\u00ad\nty"),
        ("\u200eOs\u200blo\u200c.", "Oslo .", "Os\u200blo|."),
        ("cafe\u0301, Vie\u0323\u0302t", "café , Việt", "cafe\u0301|,|Vie\u0323\u0302t"),
        ("trea- \r\n  ty", "treaty", "trea- \r\n  ty"),
        ("well-\nknown anti-\nSemitic", "well - known anti - Semitic", "well|-\n|known|anti|-\n|Semitic"),
        ("Crane.[1][note 2] She", "Crane . She", "Crane|.|She"),
        ("Crane,² argv[0] km²", "Crane , argv [ 0 ] km²", "Crane|,|argv|[|0|]|km²"),
        ("(1821–1899)—so", "( 1821 – 1899 ) — so", "(|1821|–|1899|)|—|so"),
        ("by [Edith Crane](https://example.org/a_(b)).", "by Edith Crane .", "by|Edith|Crane|."),
        ("**Edith Crane**, 2**8", "Edith Crane , 2**8", "Edith|Crane|,|2**8"),
    ],
    ids=ascii,
)
def test_the_network_sees_clean_words_and_offsets_stay_in_the_original(text, words, sources):
    tokens = clean_tokens(text)
    assert " ".join(word for word, *_ in tokens) == words
    assert "|".join(text[start:end] for _, start, end in tokens) == sources


def test_ordinary_text_keeps_its_tokens():
    text = (
        'Zoë\'s well-known 3.5 km² plot—bought in 1990 - cost $5 [sic], "she said".\n- a list\n- b * c; می\u200cخواهم'
    )
    assert clean_tokens(text) == plain_tokens(text)


@given(st.lists(st.sampled_from([*"aB1 \n-–.*[]()ﬁ²\u00ad\u200b\u0301\ud800", "**", "[1]", "](a.b)"])).map("".join))
def test_tokens_are_in_order_and_inside_any_text(text):
    tokens = clean_tokens(text)
    assert all(0 <= start < end <= len(text) and word.strip() for word, start, end in tokens)
    assert [start for _, start, _ in tokens] == sorted(start for _, start, _ in tokens)
    assert sum(word.count("1") for word, *_ in tokens) >= text.replace("[1]", "").count("1") - text.count("[")


def test_a_prepared_dataset_keeps_the_ends_of_clean_tokens_and_finds_answers_with_markup(tmp_path):
    examples = [Example("a", "The **ﬁrst oﬃce** shut.", "What?", (Gold("**ﬁrst oﬃce**", 4),))]
    Corpus.from_examples(examples, split=clean_tokens).save(tmp_path / "data.npz")
    corpus = Corpus.load(tmp_path / "data.npz")
    assert examples[0].context[slice(*corpus.characters(*corpus.gold_span(0)))] == "ﬁrst oﬃce"


@pytest.mark.parametrize(
    ("name", "question", "expected"),
    [
        ("footnote.txt", "Who designed the mill?", "Edith Crane"),
        ("link.md", "Who designed the mill?", "Edith Crane"),
        ("bold.md", "Who designed the mill?", "Edith Crane"),
        ("ligatures.txt", "Where was the first office?", "Leeds"),
        ("year-range.txt", "When was Edith Crane born?", "1821"),
        ("wrapped.txt", "Where was the treaty signed?", "Copenhagen"),
        ("soft-hyphen.txt", "Where was the treaty signed?", "Copenhagen"),
    ],
)
def test_text_from_pdfs_and_wikis_is_answered(rcqa, name, question, expected):
    path = INPUTS / "reported" / name
    answer = json.loads(rcqa("ask", question, "--file", path, "--json").out)
    assert (answer["text"], answer["start"]) == (expected, path.read_bytes().decode().index(expected))


@pytest.mark.parametrize(("tokens", "expected"), [("plain", {"1821–1899"}), ("clean", {"1821"})])
def test_a_range_is_split_only_for_a_model_that_trained_so(tokens, expected):
    builtin = load_trained("builtin")
    model = Ensemble([dataclasses.replace(builtin, config=settings.replace(builtin.config, {"data.tokens": tokens}))])
    answer = Reader(model).ask("When was Edith Crane born?", INPUTS / "reported" / "year-range.txt", threshold=1)
    assert answer.text in expected


def test_no_answer_is_punctuation_alone():
    answers = Reader.load()("What is it?", "... (!) it, — is; “a” ?", top_k=20, threshold=1)
    assert answers and all(any(map(str.isalpha, answer["answer"])) for answer in answers)
