"""Files as annotation tools and data frames export them, and files made to be too much."""

import csv
import gzip
import json

import pytest

from rcqa_jax import InputError, metrics
from rcqa_jax.datasets import formats
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Gold
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.datasets.predictions import read_predictions
from tests.helpers import CLEAN, INPUTS, write_json

REPORTED = INPUTS / "reported"
MILL = "The mill was designed by Edith Crane. It was opened in 1874."
CRANE = Gold("Edith Crane", 25)
SPAN = {"start": 25, "end": 36, "labels": ["Answer"]}
DATA = {"text": MILL, "question": "Who?"}


def golds(path):
    return [example.answers for example in read_examples(path)]


@pytest.mark.parametrize(
    ("name", "expected", "summary"),
    [
        ("inside-word.csv", [(Gold("15", 21),), (Gold("tin", 29),)], "2 with no offset"),
        ("crlf-offset.json", [(Gold("7", 83),)], "1 with an offset moved"),
        ("haystack-export.csv", [(CRANE,), (Gold("1874", 55),)], ""),
        ("label-studio.json", [(CRANE,)], ""),
        ("label-studio.csv", [(CRANE,), ()], ""),
        ("impossible-with-answer.json", [(CRANE,)], "1 marked is_impossible but with an answer, which counts (5)"),
        ("trailing-space.json", [(CRANE,)], ""),
    ],
)
def test_a_tools_export(rcqa, name, expected, summary):
    assert golds(REPORTED / name) == expected
    said = rcqa("convert", REPORTED / name).err
    assert summary in said and bool(said) == bool(summary)


def annotation(*values, **fields):
    return {"result": [{"value": value} for value in values], **fields}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([{"id": 1, "data": DATA, "annotations": [annotation(SPAN)], "predictions": [annotation(SPAN)]}], [(CRANE,)]),
        ([{"id": 1, "data": DATA, "annotations": [annotation()], "predictions": [annotation(SPAN)]}], [()]),
        ([{"id": 1, "data": DATA, "annotations": []}], [None]),
        ([{"data": DATA, "annotations": [annotation(was_cancelled=True)]}, {"data": DATA}], [None]),
        ([{"data": DATA, "completions": [annotation({"text": ["Edith Crane"]})]}], [(CRANE,)]),
        (annotation(SPAN, id=9, task={"id": 1, "data": DATA}), [(CRANE,)]),
        ([{**DATA, "id": 1, "annotation_id": n, "label": [SPAN]} for n in (1, 2)], [(CRANE, CRANE)]),
        ([{**DATA, "id": 1, "annotation_id": 1}, {**DATA, "id": 2, "annotation_id": None}], [(), None]),
        ({"context": {"0": MILL}, "question": {"0": "Who?"}, "answer": {"0": "Edith Crane"}}, [(CRANE,)]),
        ({"context": [MILL], "question": ["Who?"], "answer": [None]}, [()]),
        (
            {"columns": ["context", "question", "answer"], "index": [0], "data": [[MILL, "Who?", "edith\u00a0 crane"]]},
            [(CRANE,)],
        ),
        ({"0": {"context": MILL, "question": "Who?", "answer_start": 25, "answer_end": 36}}, [(CRANE,)]),
        ([{"context": MILL, "question": "Who?", "answers": {"answer_start": [25], "answer_end": [36]}}], [(CRANE,)]),
        ([{**DATA, "answer_1": "Edith Crane", "answer_2": "Crane"}], [(CRANE, Gold("Crane", 31))]),
        ([{**DATA, "answers": [{"text": "", "answer_category": "YES"}]}, {**DATA, "answers": []}], [()]),
    ],
)
def test_other_forms_of_export(tmp_path, content, expected):
    assert golds(write_json(tmp_path / "data.json", content)) == expected


@pytest.mark.parametrize("column", ["Correct answer", "label", "gold", "expected", "text", "ground_truth"])
def test_a_column_that_looks_like_answers_is_named(rcqa, tmp_path, column):
    (tmp_path / "data.csv").write_text(f"context,question,{column}\nA wall.,What?,wall\n")
    assert (
        "that is not read; if it holds the answer, name it `answer` (row 2)"
        in rcqa("convert", tmp_path / "data.csv").err
    )


def test_a_bad_row_is_named_as_a_spreadsheet_numbers_it(rcqa, tmp_path):
    (tmp_path / "data.csv").write_text('Title\n\ncontext,question,answer\n"A\nwall.",What?,\nA wall.,Who?,Ann\n')
    assert rcqa("convert", tmp_path / "data.csv").err.strip().endswith("which training leaves out (row 5)")


def test_the_refusal_of_colliding_ids_names_the_flag_that_mends_them(rcqa):
    assert "--renumber" in rcqa("convert", REPORTED / "merged-exports.json").err
    articles = json.loads(rcqa("convert", REPORTED / "merged-exports.json", "--renumber").out)["data"]
    assert [qa["id"] for article in articles for part in article["paragraphs"] for qa in part["qas"]] == ["7", "7-2"]


def test_mrqas_detected_spans_are_trained_on_and_not_scored(rcqa, tmp_path):
    qa = {"qid": "1", "question": "Who?", "answers": ["Crane"], "detected_answers": [{"char_spans": [[25, 35]]}]}
    source = write_json(tmp_path / "mrqa.jsonl", {"context": MILL, "qas": [qa]})
    (tmp_path / "converted.json").write_text(rcqa("convert", source).out)
    for path in (source, tmp_path / "converted.json"):
        Corpus.from_examples(read_examples(path)).save(tmp_path / "data.npz")
        corpus = Corpus.load(tmp_path / "data.npz")
        assert corpus.characters(*corpus.gold_span(0)) == (25, 36)
        assert [metrics.score(corpus.examples, {"1": text})["exact"] for text in ("Edith Crane", "Crane")] == [0, 100]


def test_a_pipelines_predictions_are_scored(rcqa):
    assert json.loads(rcqa("score", REPORTED / "gold.json", REPORTED / "pipeline-predictions.json").out)["exact"] == 100


@pytest.mark.parametrize(
    "content",
    [
        {"1": [{"text": "a", "probability": 0.6}, {"text": "b", "probability": 0.4}]},
        {"1": {"answer": "a", "score": 1}},
        [[{"id": 1, "answer": "a"}, {"id": 1, "answer": "b"}]],
    ],
)
def test_an_n_best_list_counts_for_its_first_answer(tmp_path, content):
    assert read_predictions(write_json(tmp_path / "p.json", content)) == {"1": "a"}


def test_predict_writes_a_table_for_people_that_can_still_be_scored(rcqa, trained, tmp_path):
    assert rcqa("predict", CLEAN, "--model", trained, "--table", "--out", tmp_path / "p.csv").status == 0
    with (tmp_path / "p.csv").open(encoding="utf-8-sig", newline="") as stream:
        row = list(csv.DictReader(stream))[-1]
    assert 0 < float(row.pop("Score")) <= 1
    assert row == {"Id": "6", "Question": "When did the route first run?", "Expected": "1990", "Predicted": "1990–95"}
    assert json.loads(rcqa("score", CLEAN, tmp_path / "p.csv").out)["HasAns_exact"] == 80


@pytest.mark.parametrize("read", [read_examples, read_predictions])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(b" " * 200_001), "unpacks to over the limit"),
        (b"{}\n" + b"[" * 100_000, "nested too deeply"),
        (b'{"id": ' + b"9" * 5000 + b"}", "5,000 digits, over the limit"),
        (b'{}\n{"id": ' + b"9" * 5000 + b"}", "5,000 digits, over the limit"),
    ],
    ids=["gzip", "nesting", "number", "number in a later line"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, read, content, message):
    monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", 200_000)
    first = b'{"id": "0", "context": "a", "question": "b", "answer": "a"}'
    (tmp_path / "data.jsonl").write_bytes(content.replace(b"{}\n", first + b"\n"))
    with pytest.raises(InputError, match=message):
        read(tmp_path / "data.jsonl")
