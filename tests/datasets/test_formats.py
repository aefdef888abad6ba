import csv
import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from rcqa_jax import InputError
from rcqa_jax.datasets.examples import Gold
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.datasets.predictions import read_predictions, write_predictions
from tests.helpers import CLEAN, INPUTS, write_json


def content(path, **options):
    return [example[:4] for example in read_examples(path, **options)]


def table(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_text(text, encoding="utf-8")
    return read_examples(path)


def huggingface_records():
    return [json.loads(line) for line in (INPUTS / "same" / "huggingface.jsonl").read_bytes().splitlines() if line]


def test_convert_leaves_a_clean_file_as_it_is(rcqa):
    assert json.loads(rcqa("convert", CLEAN).out) == json.loads(CLEAN.read_bytes())


@pytest.mark.parametrize("path", sorted((INPUTS / "same").iterdir()), ids=lambda path: path.name)
def test_every_layout_gives_the_same_examples_gzipped_or_not(path, tmp_path):
    assert content(path) == content(CLEAN)
    if path.suffix != ".gz":
        packed = tmp_path / f"{path.name.upper()}.GZ"
        packed.write_bytes(gzip.compress(path.read_bytes()))
        assert content(packed) == content(CLEAN)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cut-off.json", "cut off"),
        ("download-error-page.json", "HTML page"),
        ("duplicate-ids.json", "duplicate ids"),
        ("empty.json", "is empty"),
        ("no-question-column.csv", "no question column"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(rcqa, name, cause):
    result = rcqa("convert", INPUTS / "refused" / name)
    assert (result.status, result.out) == (2, "")
    assert name in result.err
    assert cause in result.err


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(huggingface_records()), tmp_path / "data.parquet")
    assert content(tmp_path / "data.parquet") == content(CLEAN)


def test_utf16_json(tmp_path):
    (tmp_path / "data.json").write_bytes(CLEAN.read_bytes().decode().encode("utf-16"))
    assert content(tmp_path / "data.json") == content(CLEAN)


@pytest.mark.parametrize(
    "cell",
    [
        json.dumps,
        repr,
        "{{'text': array({0[text]}, dtype=object), 'answer_start': array({0[answer_start]}, dtype=int32)}}".format,
    ],
    ids=["json", "python", "numpy"],
)
def test_a_data_frame_saved_as_tsv(tmp_path, cell):
    with (tmp_path / "data.tsv").open("w", newline="", encoding="utf-8") as stream:
        rows = [
            [i, r["id"], r["context"], r["question"], cell(r["answers"])] for i, r in enumerate(huggingface_records())
        ]
        csv.writer(stream, delimiter="\t").writerows([["", "id", "context", "question", "answers"], *rows])
    assert content(tmp_path / "data.tsv") == content(CLEAN)


def test_a_table_that_is_not_utf8_names_the_option(rcqa, tmp_path):
    path = tmp_path / "excel.csv"
    path.write_bytes("context,question,answer\nThe café shut.,What shut?,café\n".encode("cp1252"))
    assert "--encoding" in rcqa("convert", path).err
    assert read_examples(path, "cp1252")[0].answers == (Gold("café", 4),)


def test_offsets_are_mended_and_a_lost_answer_never_becomes_no_answer(rcqa, tmp_path):
    answers = {
        "moved": {"text": "ab", "answer_start": 7},
        "first": {"text": "ab"},
        "lost": {"text": "zz", "answer_start": 0},
    }
    records = [
        {"id": name, "context": "ab cd ab", "question": "?", "answers": [answer]} for name, answer in answers.items()
    ]
    path = write_json(tmp_path / "data.json", records)
    assert [example.answers for example in read_examples(path)] == [
        (Gold("ab", 6),),
        (Gold("ab", 0),),
        (Gold("zz", None),),
    ]
    (summary,) = rcqa("convert", path).err.splitlines()
    assert all(f"({name})" in summary for name in answers)


def test_missing_ids_are_distinct_and_do_not_depend_on_other_rows(tmp_path):
    three = table(tmp_path, "context,question\na,b?\na,b?\nc,d?\n")
    assert len({example.id for example in three}) == 3
    assert table(tmp_path, "context,question\nc,d?\n")[0].id == three[2].id


def test_a_space_after_each_separator_is_not_part_of_a_cell(tmp_path):
    (example,) = table(tmp_path, 'id, context, question, answer, start\n1, "a, b", c? , b, NaN\n')
    assert example[:4] == ("1", "a, b", "c?", (Gold("b", 3),))


def test_json_lines_with_carriage_returns_alone(tmp_path):
    (tmp_path / "data.jsonl").write_text("\r".join(map(json.dumps, huggingface_records())), newline="")
    assert content(tmp_path / "data.jsonl") == content(CLEAN)


def test_numpy_lists_without_commas(tmp_path):
    (example,) = table(tmp_path, "context,question,answers.text,answers.answer_start\n1 2 b,c?,['1 2' 'b'],[0 4]\n")
    assert example.answers == (Gold("1 2", 0), Gold("b", 4))


def test_a_data_frames_nan_is_no_answer(tmp_path):
    path = write_json(tmp_path / "data.json", [{"context": "finance", "question": "?", "answer": float("nan")}])
    assert read_examples(path)[0].answers == ()


def test_the_encoding_of_the_data_does_not_garble_predictions(rcqa, tmp_path):
    (tmp_path / "data.csv").write_bytes("id,context,question,answer\n1,A café,What?,café\n".encode("cp1252"))
    write_predictions(tmp_path / "p.csv", {"1": {"text": "café"}})
    assert json.loads(rcqa("score", tmp_path / "data.csv", tmp_path / "p.csv", "--encoding=cp1252").out)["exact"] == 100


def test_rows_with_one_id_give_several_answers(tmp_path):
    (example,) = table(tmp_path, "id,context,question,answer\n1,a b,c?,a\n1,a b,c?,b\n")
    assert example.answers == (Gold("a", 0), Gold("b", 2))


def test_an_answer_in_brackets_is_text(tmp_path):
    assert table(tmp_path, "context,question,answer\nSee [1].,Where?,[1]\n")[0].answers == (Gold("[1]", 4),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("context,question\na, b,c?\n", "line 2 has 3 cells"),
        ('context,question\na,b?\n"open,c?\n', "line 3: a quoted cell is not closed"),
        ("context,question\n\na,\n", "line 3: the question is empty"),
        ("context,question\na,b?\n,c?\n", "line 3: the context is empty"),
        ("context,passage,question\na,b,c?\n", "context and passage both hold"),
        ("context,question,answer,start\na,b?,a,soon\n", "line 2: cannot read the answers"),
        ("context,question\n", "holds no questions"),
    ],
)
def test_an_ambiguous_table_is_refused_at_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text)


def test_unlabelled_data_is_refused_by_score(rcqa, tmp_path):
    data = write_json(tmp_path / "data.json", [{"id": "1", "context": "a", "question": "b?"}])
    assert "unlabelled" in rcqa("score", data, write_json(tmp_path / "p.json", {"1": ""})).err


def test_score_refuses_missing_predictions(rcqa, tmp_path):
    assert "no prediction for 5 of the 6" in rcqa("score", CLEAN, write_json(tmp_path / "p.json", {"1": ""})).err


@pytest.mark.parametrize("suffix", [".json", ".csv", ".jsonl"])
def test_predictions_come_back_as_written(tmp_path, suffix):
    texts = {"1": "", "2": 'a, "b"\r\nc', "=id": "=SUM(A1)", "4": "'=x", "5": "-40", "6": "Ørnvik 🚢", "7": "None"}
    write_predictions(tmp_path / f"p{suffix}", {name: {"text": text} for name, text in texts.items()})
    assert read_predictions(tmp_path / f"p{suffix}") == texts


def test_a_spreadsheet_will_not_run_a_prediction(tmp_path):
    write_predictions(tmp_path / "p.csv", {"1": {"text": "=1+1"}, "2": {"text": "-40"}})
    assert (tmp_path / "p.csv").read_text().splitlines() == ["Id,Predicted", "1,'=1+1", "2,-40"]
