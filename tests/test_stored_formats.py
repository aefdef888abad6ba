"""What a release wrote must open in every later one. The folders under tests/formats are never written again."""

import json
import shutil

import pytest

from rcqa_jax import Index, Reader
from rcqa_jax.config import settings
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.formats import read_examples
from rcqa_jax.storage.run import Run
from tests.helpers import CLEAN, ROOT, assert_same_answers

FORMATS = ROOT / "tests" / "formats"
PAIRS = [(example.question, example.context) for example in read_examples(CLEAN)]


@pytest.mark.parametrize("kind", ["run", "export"])
def test_format_1_gives_the_answers_that_it_gave(kind):
    expected = map(json.loads, (FORMATS / "1" / "answers.jsonl").read_text().splitlines())
    for answer, stored in zip(Reader.load(FORMATS / "1" / kind).ask_many(PAIRS), expected, strict=True):
        assert {name: getattr(answer, name, stored["id"]) for name in stored} == pytest.approx(stored, abs=1e-4)


def test_a_format_1_index_opens_answers_and_updates(tmp_path):
    with Index(shutil.copy(FORMATS / "1" / "index.rcqa", tmp_path)) as index:
        answer = Reader.load().ask("Who built the harbour wall?", index)
        assert (answer.text, answer.file, answer.line, answer.start) == ("Martin Hale", "harbour.md", 3, 55)
        index.remove("harbour.md")
        assert index.names() == ["ferry"]
        assert Reader.load().search("harbour wall", index)[-1].file == "ferry"


def test_a_stored_graph_gives_the_answers_of_its_run():
    stored, run = Reader.load(FORMATS / "1" / "export-with-graph", backend="onnx"), Reader.load(FORMATS / "1" / "run")
    assert_same_answers(stored.ask_many(PAIRS), run.ask_many(PAIRS))


def test_a_format_1_prepared_dataset_opens():
    assert Corpus.load(FORMATS / "1" / "run" / "eval.npz").examples == read_examples(CLEAN)


def test_a_format_1_run_resumes(rcqa, tmp_path):
    run = shutil.copytree(FORMATS / "1" / "run", tmp_path / "run")
    data = f"--config.data.train={CLEAN}", f"--config.data.eval={CLEAN}"
    result = rcqa("train", f"--workdir={run}", *data, "--config.train.max_steps=102")
    assert result.status == 0, result.err
    assert json.loads(rcqa("train", "--mode=eval", f"--workdir={run}", "--checkpoint=latest").out)["step"] == 102
    assert json.loads(result.out)["HasAns_exact"] == 80


@pytest.mark.parametrize("start", ["resume", "fine-tune"])
def test_a_format_1_run_keeps_its_network_under_the_config_that_started_it(rcqa, tmp_path, start):
    source, run = FORMATS / "1" / "run", Run(tmp_path / "run")
    stored = settings.flatten(json.loads((source / "run.json").read_text())["config"])
    stored |= {"data.train": CLEAN, "data.eval": CLEAN, "train.max_steps": 102}
    if start == "resume":
        shutil.copytree(source, run.directory)
    else:
        stored |= {"train.init_from": source, "train.max_steps": 2}
    flags = [f"--config.{key}={value}" for key, value in stored.items()]
    result = rcqa("train", "--config=bidaf", *flags, f"--workdir={run.directory}")
    assert result.status == 0, result.err
    assert "model.question_null stays False" in result.err
    assert not run.manifest().config.model.question_null
