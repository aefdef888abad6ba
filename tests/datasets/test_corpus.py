import dataclasses
import shutil

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rcqa_jax import InputError
from rcqa_jax.config import DataConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.datasets.rows import training_rows
from rcqa_jax.datasets.sources import hold_out, load_corpus, load_splits
from rcqa_jax.datasets.windows import Windows
from rcqa_jax.text import tokens as tokens_module
from rcqa_jax.text.tokens import DOCUMENT_BREAK, plain_tokens
from tests.helpers import CLEAN

PIECES = [
    "word",
    "don't",
    "1990–95",
    "U.S.",
    "(",
    ")",
    ".",
    "é",
    "🚢",
    " ",
    "  ",
    "\n\n",
    "\r\n",
    "\xa0",
    "\t",
    "\u200b",
]
texts = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def one(context, answers=(), question="Why?"):
    return Corpus.from_examples([Example("1", context, question, answers)])


def spelled(corpus):
    return [
        ([corpus.words[token] for token in corpus.tokens[extent]], corpus.offsets[extent].tolist())
        for extent in map(corpus.extent, (*corpus.context_of, *corpus.question_of))
    ]


@given(texts)
def test_tokens_are_all_of_the_text_but_its_whitespace(text):
    tokens = plain_tokens(text)
    assert all(text[start:end] == word for word, start, end in tokens)
    assert "".join(word for word, *_ in tokens) == "".join(text.split())


def test_a_lone_surrogate_and_an_endless_word_keep_offsets_true():
    assert plain_tokens("a \ud83d b")[-1] == ("b", 4, 5)
    assert plain_tokens("(" * 20_000 + " end")[-1] == ("end", 20_001, 20_004)


@given(texts, st.data())
def test_an_answer_aligns_to_the_fewest_tokens_that_cover_it(context, data):
    start = data.draw(st.integers(0, len(context)))
    stop = data.draw(st.integers(start, len(context)))
    assume(context[start:stop].strip())
    touched = [i for i, (_, first, end) in enumerate(plain_tokens(context)) if first < stop and end > start]
    assert one(context, (Gold(context[start:stop], start),)).gold_span(0) == (touched[0], touched[-1])


def test_the_awkward_answers_of_the_clean_file():
    corpus = Corpus.from_examples(read_examples(CLEAN))
    spans = [corpus.gold_span(index) for index in range(6)]
    found = [
        span and e.context[slice(*corpus.characters(*span))] for e, span in zip(corpus.examples, spans, strict=True)
    ]
    assert found == ["Ørnvik", "31 m tall", None, "07:15", "None", "1990–95"]


def test_a_prepared_dataset_needs_neither_its_source_nor_the_tokeniser(tmp_path, monkeypatch):
    original = Corpus.from_examples(read_examples(CLEAN))
    original.save(tmp_path / "data.npz")
    monkeypatch.setattr(tokens_module, "_tokenizer", None)
    loaded = load_corpus(str(tmp_path / "data.npz"), "train", DataConfig())
    assert (loaded.examples, spelled(loaded)) == (original.examples, spelled(original))


def test_a_cut_off_prepared_dataset_is_refused(tmp_path):
    one("a").save(path := tmp_path / "data.npz")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="not a whole prepared dataset"):
        Corpus.load(path)


def test_the_cache_goes_by_content_and_settings(tmp_path, monkeypatch):
    first = load_corpus(str(CLEAN), "train", DataConfig())
    copy = shutil.copy(CLEAN, tmp_path / "copy.json")
    with monkeypatch.context() as patch:
        patch.setattr(tokens_module, "_tokenizer", None)
        assert load_corpus(str(copy), "train", DataConfig()).fingerprint == first.fingerprint
    assert load_corpus(str(copy), "train", DataConfig(language="xx")).fingerprint != first.fingerprint
    copy.write_bytes(CLEAN.read_bytes().replace(b"ferry", b"barge"))
    assert "barge" in load_corpus(str(copy), "train", DataConfig()).words


def test_the_sample_keeps_its_evaluation_passages_apart():
    splits = load_splits(DataConfig(train="sample"))
    training, evaluation = ({example.context for example in split.examples} for split in splits)
    examples = [example for split in splits for example in split.examples]
    assert not training & evaluation
    assert len(training) >= 30
    assert 1 / 3 <= np.mean([not example.answers for example in examples]) < 0.4


@pytest.mark.parametrize("titled", [True, False])
def test_holding_out_splits_by_document(titled):
    examples = load_corpus("sample", "train", DataConfig()).examples
    corpus = Corpus.from_examples(examples if titled else [example._replace(title="") for example in examples])
    kept, held = hold_out(corpus, DataConfig())
    assert (len(kept), len(held)) == (288, 32)
    assert not {e.title or e.context for e in kept.examples} & {e.title or e.context for e in held.examples}
    assert spelled(held) == spelled(Corpus.from_examples(held.examples))


def test_one_large_title_is_not_held_out_whole():
    for large, small in (("Manual", "FAQ"), ("FAQ", "Manual")):
        examples = [Example(str(i), f"text {i}", "Why?", (), small if i < 2 else large) for i in range(40)]
        assert len(hold_out(Corpus.from_examples(examples), DataConfig())[1]) <= 4


def test_a_context_that_fits_is_one_window_as_in_training():
    assert Windows(one("a " * 150 + "\n\n" + "b " * 150), 400, 250).of(0).tolist() == [[0, 300]]


@given(texts, st.integers(1, 12), st.integers(1, 12))
def test_windows_cover_every_token_and_are_never_too_long(context, size, stride):
    corpus = one(context)
    windows = Windows(corpus, size, min(stride, size)).of(0)
    assert {token for window in windows for token in range(*window)} == set(range(len(plain_tokens(context))))
    assert (windows[:, 1] - windows[:, 0] <= size).all()


def test_windows_follow_paragraphs_keep_headings_and_never_cross_documents():
    context = "\n\n".join(["Title", "a " * 200, "b " * 70, "c " * 70, "d " * 70]) + DOCUMENT_BREAK + "e"
    assert Windows(one(context), 400, 250).of(0).tolist() == [[0, 201], [201, 341], [341, 411], [411, 412]]


def test_rare_words_of_the_question_pick_the_window():
    paragraphs = ["the river " * 60, "the river " * 58 + "has Otters swimming", "the river " * 60]
    relevance = Windows(one("\n\n".join(paragraphs), question="Where is the river otter?"), 200, 100).relevance(0)
    assert relevance[1] > relevance[0] == relevance[2]


def test_training_drops_and_counts_what_is_past_a_limit():
    examples = [
        Example("kept", "a b c", "q", (Gold("b c", 2),)),
        Example("context", "a b c d e", "q", ()),
        Example("question", "a", "q q q", ()),
        Example("answer", "a b c", "q", (Gold("a b c", 0),)),
        Example("lost", "a b c", "q", (Gold("z", None),)),
    ]
    limits = DataConfig(max_context_tokens=4, max_question_tokens=2, max_answer_tokens=2, long_contexts="drop")
    rows, dropped = training_rows(Corpus.from_examples(examples), limits)
    assert (rows.example.tolist(), rows.span.tolist()) == ([0], [[2, 3]])
    assert [reason.split()[0] for reason in dropped.elements()] == ["context", "question", "answer", "answer"]


def test_a_long_context_trains_as_a_window_with_the_answer_and_one_without():
    context = "x " * 500 + "the answer " + "x " * 500
    corpus, config = one(context, (Gold("the answer", 1000),)), DataConfig(max_context_tokens=100)
    rows, dropped = training_rows(corpus, config)
    first, last = rows.context_start[0] + rows.span[0] - 1
    assert context[slice(*corpus.characters(first, last))] == "the answer"
    assert (len(rows), rows.span[1].tolist(), dropped) == (2, [0, 0], {})
    assert not len(training_rows(corpus, dataclasses.replace(config, long_contexts="drop"))[0])
