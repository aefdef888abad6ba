"""What a release wrote must open in every later one. The folders under tests/formats are never written again."""

import json
import shutil

import pytest

from rcqa_jax import Reader
from rcqa_jax.data.corpus import Corpus
from rcqa_jax.data.formats import read_examples
from tests.helpers import CLEAN, ROOT

FORMATS = ROOT / "tests" / "formats"
PAIRS = [(example.question, example.context) for example in read_examples(CLEAN)]


@pytest.mark.parametrize("kind", ["run", "export"])
def test_format_1_gives_the_answers_that_it_gave(kind):
    expected = map(json.loads, (FORMATS / "1" / "answers.jsonl").read_text().splitlines())
    for answer, stored in zip(Reader.load(FORMATS / "1" / kind).ask_many(PAIRS), expected, strict=True):
        assert {"id": stored["id"], **answer.as_dict()} == pytest.approx(stored, abs=1e-4)


def test_a_format_1_prepared_dataset_opens():
    assert Corpus.load(FORMATS / "1" / "run" / "eval.npz").examples == read_examples(CLEAN)


def test_a_format_1_run_resumes(rcqa, tmp_path):
    run = shutil.copytree(FORMATS / "1" / "run", tmp_path / "run")
    data = f"--config.data.train={CLEAN}", f"--config.data.eval={CLEAN}"
    result = rcqa("train", f"--workdir={run}", *data, "--config.train.max_steps=102")
    assert result.status == 0, result.err
    assert json.loads(rcqa("train", "--mode=eval", f"--workdir={run}", "--checkpoint=latest").out)["step"] == 102
    assert json.loads(result.out)["HasAns_exact"] == 80
