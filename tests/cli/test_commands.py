import io
import json
import subprocess
import sys

import pytest

from rcqa_jax.cli.quoting import sentence_around
from rcqa_jax.datasets.formats import read_examples
from tests.helpers import CLEAN, ROOT, write_json

FERRY = read_examples(CLEAN)[3]
FIELDS = ["text", "start", "end", "score", "no_answer_probability"]


def modules_after(*arguments):
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        "from rcqa_jax.cli.main import main; sys.exit(main())"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, check=True
    )
    return set(done.stderr.split())


def test_help_and_score_do_not_import_jax(tmp_path):
    predictions = write_json(tmp_path / "p.json", {str(name): "" for name in range(9)})
    for arguments in (["--help"], ["score", CLEAN, predictions]):
        modules = modules_after(*arguments)
        assert "rcqa_jax.metrics" in modules
        assert not {"jax", "spacy", "tensorflow"} & modules


def test_a_prepared_dataset_is_scored_without_spacy_or_tensorflow(rcqa, trained, tmp_path):
    data = f"--config.data.train={CLEAN}", f"--config.data.eval={CLEAN}"
    assert rcqa("prepare", "--config=rnet:sample", *data, "--out", tmp_path).status == 0
    modules = modules_after("evaluate", tmp_path / "eval.npz", "--model", trained)
    assert "jax" in modules
    assert not {"spacy", "tensorflow"} & modules


@pytest.mark.parametrize("suffix", ["json", "csv", "jsonl"])
def test_predict_then_score_equals_evaluate(rcqa, trained, tmp_path, suffix):
    out = tmp_path / f"p.{suffix}"
    assert rcqa("predict", CLEAN, "--model", trained, "--out", out).status == 0
    scored, evaluated = (
        json.loads(rcqa("score", CLEAN, out).out),
        json.loads(rcqa("evaluate", CLEAN, "--model", trained).out),
    )
    assert scored["total"] == 6
    assert scored.items() <= evaluated.items()


def test_predict_takes_unlabelled_data_and_never_overwrites_it(rcqa, trained, tmp_path):
    data = write_json(tmp_path / "data.json", [{"id": "x", "context": FERRY.context, "question": FERRY.question}])
    assert "would overwrite" in rcqa("predict", data, "--model", trained, "--out", data).err
    rcqa("predict", data, "--model", trained, "--out", tmp_path / "p.jsonl")
    record = json.loads((tmp_path / "p.jsonl").read_text())
    assert (list(record), record["text"]) == (["id", *FIELDS], "07:15")


def test_a_tilde_after_an_equals_sign_is_the_home_folder(rcqa, trained, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert rcqa("export", trained, "--out=~/reader").status == 0
    assert (tmp_path / "reader" / "reader.json").exists()


def test_ask_reads_standard_input_and_prints_json(rcqa, trained, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FERRY.context.encode())))
    answer = json.loads(rcqa("ask", FERRY.question, "--model", trained, "--json").out)
    assert (list(answer), answer["text"]) == ([*FIELDS, "passage", "highlight"], "07:15")


def test_control_characters_do_not_reach_the_terminal(rcqa, trained):
    result = rcqa(
        "ask", "What?", "--context", "a\x1b[2Jb \x07 \u202ec\rd", "--model", trained, "--threshold=1", "--top-k=9"
    )
    assert "2Jb" in result.out
    assert result.out.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("One. It is X, e.g. here. Two.", ("It is ", ", e.g. here.")),
        ("# Title\n\nX\n\nNext", ("", "")),
        ("Done. X wins", ("", " wins")),
    ],
)
def test_an_answer_is_quoted_in_its_sentence(text, expected):
    assert sentence_around(text, text.index("X"), text.index("X") + 1) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate missing.json --model x", "missing.json does not exist"),
        ("evaluate sample --model missing", "missing is not a folder"),
        ("evaluate sample --threshold 2", "between 0 and 1"),
        ("predict sample --out p.xlsx", "must be one of .json, .csv, .jsonl"),
        ("score sample missing.json", "no predictions file"),
        ("convert sample --config.seed=1", "takes no --config.KEY"),
        ("train", "give --config"),
        ("train --mode=eval --workdir=missing", "not a run directory"),
        ("train --config=rnet:sample --hosts=2", "go together"),
        ("ask Why --file missing.txt", "missing.txt does not exist"),
    ],
)
def test_a_mistake_ends_with_status_2_and_its_cause(rcqa, arguments, message):
    result = rcqa(*arguments.split())
    assert (result.status, result.out) == (2, "")
    assert message in result.err
