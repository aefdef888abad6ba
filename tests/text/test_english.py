"""Asking must tokenise as training did, though it does so without spaCy."""

import gzip
import json
import pydoc_data.topics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.text import english, tokens
from rcqa_jax.text.tokens import plain_tokens
from scripts.make_token_rules import rules
from tests.helpers import ROOT, SQUAD, needs_squad

MARKS = """( ) " ' . , - / : ; ! $ % 's ... — :) ° _ ="""
PARTS = f"{MARKS} a I km 10 8 C Dr U.S can't e.g www.a.org/b-c x@y.z é 東".split()


def assert_as_spacy(texts):
    for text in texts:
        assert plain_tokens(text, is_asked=True) == plain_tokens(text)


def test_the_bundled_rules_are_those_of_the_installed_spacy():
    assert json.loads(gzip.decompress(english.RULES.read_bytes())) == rules()


def test_real_manuals_get_spacys_tokens():
    assert_as_spacy([*pydoc_data.topics.topics.values(), (ROOT / "LICENSE").read_text()])


@needs_squad
def test_squad_gets_spacys_tokens():
    assert_as_spacy({text for e in read_examples(SQUAD / "dev-v2.0.json") for text in (e.context, e.question)})


@given(st.lists(st.sampled_from(PARTS), max_size=7))
def test_any_run_of_marks_gets_spacys_tokens(parts):
    assert_as_spacy(["".join(parts)])


@pytest.mark.parametrize("language", ["en", "de"])
def test_asking_does_not_keep_every_word(language):
    strings = tokens._tokenizer(language).vocab.strings
    before = len(strings)
    assert len(plain_tokens(" ".join(f"wort{n}" for n in range(english.CACHED_CHUNKS + 9)), language, True)) > 9
    assert (len(strings), english._pieces.cache_info().currsize <= english.CACHED_CHUNKS) == (before, True)
