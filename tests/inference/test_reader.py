import concurrent.futures
import dataclasses
import io
import json
import shutil
import sys

import jax
import numpy as np
import pytest
import spacy
from jax.sharding import Mesh

from rcqa_jax import InputError, Reader
from rcqa_jax.cli.main import main
from rcqa_jax.config import settings
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.documents.formats import MAX_CHARACTERS
from rcqa_jax.inference import scorer
from rcqa_jax.model.network import forward
from rcqa_jax.storage.export import export
from rcqa_jax.storage.load import load_trained
from rcqa_jax.storage.run import Run
from tests.helpers import CLEAN, INPUTS, TINY, assert_same_answers

EXAMPLES = read_examples(CLEAN)
PAIRS = [(example.question, example.context) for example in EXAMPLES]
LEARNT = ["Ørnvik", "31 m tall", "", "07:15", "None", "1990–95"]
QUESTION, FERRY = PAIRS[3]
FILLER = "Seals bask on warm rocks and gulls circle above them. " * 15


@pytest.fixture(scope="module")
def reader(trained):
    return Reader.load(trained)


def test_answers_do_not_depend_on_their_batch(reader):
    alone = [reader.ask(*pair) for pair in PAIRS]
    assert [answer.text for answer in alone] == LEARNT
    batched = reader.ask_many([("Why?", FILLER), *PAIRS * 7])[1:]
    assert_same_answers(batched, alone * 7)
    assert reader.ask_many([]) == []


@pytest.mark.parametrize(
    "context", ["", " \n ", "Oslo", "a b", "\ud83d \x00", "?" * 3000, "\n\n\n\nx\n\n\n\n"], ids=ascii
)
@pytest.mark.parametrize("threshold", [None, 1])
def test_any_context_gets_an_answer_or_an_abstention(reader, context, threshold):
    answer = reader.ask("Where?", context, threshold=threshold)
    if answer.text:  # It is made of whole words, and these contexts' words end at spaces.
        assert f" {answer.text} " in f" {' '.join(context.split())} "
    assert 0 <= answer.score <= 1
    assert 0 <= answer.no_answer_probability <= 1
    assert threshold is None or bool(answer.text) == bool(context.strip("? \n"))


def test_it_is_called_as_the_pipeline_was(reader):
    best = reader(question=QUESTION, context=FERRY)
    assert best == {"answer": "07:15", "score": pytest.approx(1, abs=0.3), "start": 30, "end": 35}
    top = reader(question=QUESTION, context=FERRY, top_k=3)
    assert (top[0], len({answer["answer"] for answer in top})) == (best, 3)
    assert [answer["answer"] for answer in reader(*zip(*PAIRS, strict=True))] == LEARNT
    assert [answer["answer"] for answer in reader(*np.array(PAIRS).T)] == LEARNT
    assert [answer["answer"] for answer in reader([question for question, _ in PAIRS[3:]], FERRY)] == LEARNT[3:]


def test_a_long_document_is_answered_from_its_relevant_paragraph(reader):
    document = "\n\n".join([*[FILLER] * 60, FERRY, *[FILLER] * 60])
    answer = reader.ask(QUESTION, document)
    assert (answer.text, answer.start) == ("07:15", document.index("07:15"))


def test_files_and_folders_give_the_file_and_the_line(reader, rcqa, trained, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "a.txt").write_text(FILLER)
    (tmp_path / "notes" / "Ferry.MD").write_bytes(("\r\n" + FERRY).encode("utf-8-sig"))
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.7")
    (tmp_path / "odd.txt").write_bytes(b"\x00\x01")
    (tmp_path / "old.txt").write_bytes("café".encode("cp1252"))
    answer = reader.ask(QUESTION, tmp_path)
    assert (answer.text, answer.start, answer.file, answer.line) == (
        "07:15",
        32,
        str(tmp_path / "notes" / "Ferry.MD"),
        2,
    )

    shown = rcqa("ask", QUESTION, "--file", tmp_path, "--model", trained)
    assert shown.out.splitlines()[1] == f"  {answer.file}:2: The ferry 🚢 leaves Pier 4 at [[07:15]]."
    assert "Skipped 3: 1 damaged" in shown.err
    refused = rcqa("ask", QUESTION, "--file", tmp_path / "scan.pdf", "--model", trained)
    assert (refused.status, "scan.pdf: damaged" in refused.err) == (2, True)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_line_ending_gives_the_same_line(reader, tmp_path, ending):
    text = f"{FILLER * 3}{ending * 2}{FERRY}"
    (tmp_path / "notes.txt").write_bytes(text.encode())
    answer = reader.ask(QUESTION, tmp_path / "notes.txt")
    assert (answer.start, answer.line) == (text.index("07:15"), 3)


def test_a_terminal_without_unicode_still_gets_its_answer(trained, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", line_buffering=True))
    assert main(["ask", QUESTION, "--context", FERRY, "--model", str(trained)]) == 0
    assert b"The ferry ? leaves Pier 4 at [[07:15]]" in sys.stdout.buffer.getvalue()


def test_input_past_a_limit_is_refused(reader):
    for question, context in (("Why?", "x" * (MAX_CHARACTERS + 1)), ("why " * 300, "x"), (" ", "x")):
        with pytest.raises(InputError, match=r"over the limit|is empty"):
            reader.ask(question, context)


def test_threads_share_a_reader(reader):
    with concurrent.futures.ThreadPoolExecutor(6) as threads:
        assert [answer.text for answer in threads.map(lambda pair: reader.ask(*pair), PAIRS * 5)] == LEARNT * 5


def test_new_lengths_do_not_keep_compiling(reader):
    compiled = scorer.on_devices(forward, reader._ensemble.scorers[0]._network, Mesh(jax.devices()[:1], ("data",)))
    reader.ask("why", "word")
    before = compiled._cache_size()
    for length in range(1, 127):
        reader.ask("why " * (1 + length % 20), "word " * length)
    assert 0 < before <= compiled._cache_size() <= before + 1


def test_members_of_an_ensemble_differ_in_architecture_and_vocabulary(rcqa, trained, tmp_path):
    (tmp_path / "vectors.txt").write_text("ferry 1 0\ntower 0 1\n")
    changes = f"data.vectors={tmp_path / 'vectors.txt'}", "model.match_features=true", "train.max_steps=2"
    assert (
        rcqa("train", *TINY, *(f"--config.{change}" for change in changes), f"--workdir={tmp_path / 'young'}").status
        == 0
    )
    for rule in ("average", "poster", "vote"):
        result = rcqa("evaluate", CLEAN, "--model", tmp_path / "young", "--model", trained, "--ensemble", rule)
        assert json.loads(result.out)["HasAns_exact"] == 80
        assert [line.split()[0] for line in result.err.splitlines()[-3:]] == [
            str(tmp_path / "young"),
            str(trained),
            "ensemble",
        ]


def test_fine_tuning_on_a_table_exports_a_reader_that_outlives_its_run(rcqa, trained, tmp_path):
    rows = (INPUTS / "same" / "spreadsheet.csv").read_bytes().replace(b"?;07:15", b"?;Pier 4")
    (tmp_path / "mine.csv").write_bytes(rows)
    assert rcqa("export", trained, "--out", tmp_path / "start").status == 0
    settings = {
        "train.init_from": tmp_path / "start",
        "data.train": tmp_path / "mine.csv",
        "data.eval": tmp_path / "mine.csv",
        "train.eval_every": 100,
        "model.dropout": 0,  # under dropout, so small a model stays on the edge between two answers
        "optimizer.learning_rate": 0.02,
    }
    arguments = (
        "train",
        "--config=finetune",
        *(f"--config.{k}={v}" for k, v in settings.items()),
        f"--workdir={tmp_path / 'run'}",
    )
    assert "fixes the architecture" in rcqa(*arguments, "--config.model.hidden_size=9").err
    assert rcqa(*arguments, "--config.train.max_steps=100").status == 0
    assert load_trained(tmp_path / "run").config.model.hidden_size == 8
    namesake = shutil.copytree(tmp_path / "start", tmp_path / "other" / "start")
    assert "train.init_from is" in rcqa(*arguments, f"--config.train.init_from={namesake}").err
    assert rcqa("prepare", *arguments[1:-1]).status == 0  # with the reader's own vectors, not the default download
    shutil.rmtree(tmp_path / "start")
    assert json.loads(rcqa(*arguments, "--config.train.max_steps=100").out)["finished"]

    answers = Reader.load(tmp_path / "run").ask_many(PAIRS)
    assert [answer.text for answer in answers] == [*LEARNT[:3], "Pier 4", *LEARNT[4:]]
    assert rcqa("export", tmp_path / "run", "--out", tmp_path / "export").status == 0
    moved = (tmp_path / "export").rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "run")
    assert Reader.load(moved, backend="jax").ask_many(PAIRS) == answers
    assert_same_answers(Reader.load(moved, backend="onnx").ask_many(PAIRS), answers)
    assert {path.suffix for path in moved.iterdir()} == {".json", ".safetensors", ".onnx"}
    assert str(tmp_path) not in (moved / "reader.json").read_text()


def test_an_export_keeps_scalar_and_transposed_weights(trained, tmp_path):
    params = {"layer": {"scalar": np.array(2.0), "transposed": np.arange(6.0).reshape(2, 3).T}}
    export(dataclasses.replace(load_trained(trained), params=params), tmp_path)
    for name, weight in load_trained(tmp_path).params["layer"].items():
        np.testing.assert_array_equal(weight, params["layer"][name], strict=True)


def test_an_export_without_its_vectors_finds_them_checks_them_and_says_how_to_get_them(
    rcqa, trained, tmp_path, monkeypatch
):
    def install(scale):
        nlp = spacy.blank("en")
        for index, word in enumerate(["the", "The", "ferry", "Pier"]):
            nlp.vocab.set_vector(word, np.float32([index, 1, scale]))
        nlp.to_disk("tiny_vectors")

    monkeypatch.chdir(tmp_path)
    install(2)
    assert (
        rcqa(
            "train", *TINY, "--config.data.vectors=spacy:tiny_vectors", "--config.train.max_steps=1", "--workdir=run"
        ).status
        == 0
    )
    with pytest.raises(InputError, match="others can fetch"):
        own = load_trained(trained)
        export(
            dataclasses.replace(own, config=settings.replace(own.config, {"data.vectors": "my.txt"})),
            tmp_path / "x",
            False,
        )
    assert rcqa("export", "run", "--out=slim", "--without-vectors").status == 0
    assert not (tmp_path / "slim" / "vectors.safetensors").exists()
    assert_same_answers(Reader.load("slim").ask_many(PAIRS), Reader.load("run").ask_many(PAIRS))
    install(3)
    assert "another version of the word vectors" in rcqa("evaluate", CLEAN, "--model=slim").err
    shutil.rmtree("tiny_vectors")
    assert "python -m spacy download tiny_vectors" in rcqa("evaluate", CLEAN, "--model=slim").err


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def from_the_future(path):
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", cut, "weights.safetensors is damaged"),
        ("reader.json", cut, "reader.json is damaged"),
        ("words.json", lambda path: path.unlink(), "incomplete"),
        ("reader.json", from_the_future, "newer rcqa_jax"),
    ],
)
def test_a_damaged_or_newer_export_gets_a_clear_error(rcqa, trained, tmp_path, name, damage, message):
    rcqa("export", trained, "--out", tmp_path)
    assert "not empty" in rcqa("export", trained, "--out", tmp_path).err
    damage(tmp_path / name)
    with pytest.raises(InputError, match=message):
        Reader.load(tmp_path)


def test_a_damaged_or_newer_run_gets_a_clear_error(trained, tmp_path):
    run = Run(shutil.copytree(trained, tmp_path / "run"))
    for path in run.checkpoints.glob("*/weights/**/d/*"):
        cut(path)
    with pytest.raises(InputError, match="damaged"):
        Reader.load(run.directory)
    from_the_future(run.directory / "run.json")
    with pytest.raises(InputError, match="newer rcqa_jax"):
        Reader.load(run.directory)
