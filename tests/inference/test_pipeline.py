"""Hugging Face's arguments, with the meaning that they have in its pipeline."""

import pytest

from rcqa_jax import InputError, Reader
from tests.inference.test_builtin import HARBOUR, ORCHARD

ASKED = {"question": "Who planted the orchard?", "context": ORCHARD}
IRRELEVANT = {"question": "Who built the harbour wall?", "context": ORCHARD}


@pytest.fixture(scope="module")
def reader():
    return Reader.load()


def test_dicts_lists_and_generators_give_what_keywords_give(reader):
    one = reader(**ASKED)
    assert one["answer"] == "Ines Varga"
    assert reader(ASKED) == reader([ASKED]) == reader(X=ASKED) == reader(data=[ASKED]) == one
    assert reader([ASKED, IRRELEVANT], batch_size=8) == reader(ASKED, IRRELEVANT) == [one, reader(IRRELEVANT)]
    assert reader((each for each in [ASKED, ASKED]), align_to_words=False, padding="longest") == [one, one]
    assert reader(ASKED, topk=2) == reader(ASKED, top_k=2) != one


def test_handle_impossible_answer(reader):
    assert reader(IRRELEVANT)["answer"] == reader(IRRELEVANT, handle_impossible_answer=True)["answer"] == ""
    assert reader(IRRELEVANT, handle_impossible_answer=False)["answer"] != ""
    ranked = reader(ASKED, top_k=30, handle_impossible_answer=True)
    assert [each["answer"] for each in ranked].count("") == 1
    assert [each["score"] for each in ranked] == sorted((each["score"] for each in ranked), reverse=True)


def test_lengths_are_in_tokens(reader):
    assert reader(ASKED, max_answer_len=1)["answer"] in ("Ines", "Varga")
    longer = {**ASKED, "question": ASKED["question"] + " and so on" * 200}
    assert reader(longer, max_question_len=5) == reader(ASKED)


def test_windows_hold_the_question_and_overlap_by_doc_stride(reader, monkeypatch):
    read, seen = reader._ensemble.read, []
    monkeypatch.setattr(reader._ensemble, "read", lambda excerpts: seen.append(excerpts.rows) or read(excerpts))
    reader("a b c d", "x " * 40, max_seq_len=25, doc_stride=10)
    assert (seen[0].context_start.tolist(), set(seen[0].context_length)) == ([0, 10, 20], {20})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"top_k": 0}, InputError, "top_k must be at least 1"),
        ({"max_answer_len": 0}, InputError, "max_answer_len"),
        ({"max_seq_len": 50, "doc_stride": 60}, InputError, "more than doc_stride"),
        ({"max_answer_length": 5}, TypeError, "max_answer_len,"),
        ({"context": None}, InputError, "a question and a context"),
        ({"rule": "lax"}, InputError, "everyday or strict"),
    ],
)
def test_mistakes_are_named(reader, arguments, error, message):
    with pytest.raises(error, match=message):
        reader(**{"question": "When?", "context": HARBOUR, **arguments})
