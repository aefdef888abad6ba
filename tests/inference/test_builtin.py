"""The bundled reader. Its pinned answers are the right ones, about passages that it never saw."""

import json
import shutil

import pytest

from rcqa_jax import InputError, Reader
from rcqa_jax.config.recipes import load_config
from rcqa_jax.files import ASSETS, BUILTIN_READER
from rcqa_jax.storage.load import load_trained
from rcqa_jax.storage.run import Run
from rcqa_jax.training.setup import Request, prepare
from scripts import show_answers
from tests.helpers import CLEAN, ROOT, write_json

HARBOUR = show_answers.PASSAGE
ORCHARD = (
    "Ines Varga planted the orchard at Tollen in 1974. It now has 3,200 apple trees, which are pruned every February. "
    "Most of the crop is pressed into cider and sold in Bremen, because the fruit bruises too easily to travel."
)
PINNED = [
    (show_answers.QUESTIONS[0], HARBOUR, "Martin Hale"),
    (show_answers.QUESTIONS[1], HARBOUR, ""),
    ("When was the harbour wall built?", HARBOUR, "1868"),
    ("How long is the wall?", HARBOUR, "240 metres long"),
    ("Who planted the orchard?", ORCHARD, "Ines Varga"),
    ("how many apple trees does the orchard have", ORCHARD, "3,200"),
    ("Where is the cider sold?", ORCHARD, "Bremen"),
    ("Who built the harbour wall?", ORCHARD, ""),
]


@pytest.fixture(scope="module")
def reader():
    return Reader.load()


def test_it_answers_and_declines(reader):
    for rule in ("everyday", "strict"):
        answers = reader.ask_many(((question, context) for question, context, _ in PINNED), rule=rule)
        assert [answer.text for answer in answers] == [text for *_, text in PINNED]


def test_the_everyday_rule_answers_through_other_words_with_less_confidence(reader, rcqa, tmp_path):
    question = "Who established the fruit farm?"
    plain, reworded = (reader.ask(each, ORCHARD) for each in ("Who planted the orchard?", question))
    assert (reworded.text, reworded.score < plain.score) == ("Ines Varga", True)
    assert (
        reader.ask(question, ORCHARD, rule="strict").text
        == Reader.load(rule="strict").ask(question, ORCHARD).text
        == ""
    )
    assert reader.ask(question, ORCHARD, threshold=reworded.no_answer_probability / 2).text == ""

    data = write_json(tmp_path / "data.json", [{"context": ORCHARD, "question": question, "answers": ["Ines Varga"]}])
    strict, everyday = rcqa("evaluate", data), rcqa("evaluate", data, "--rule=everyday")
    assert (json.loads(strict.out)["f1"], json.loads(everyday.out)["f1"], "strict rule" in strict.err) == (0, 100, True)


def test_it_finds_the_paragraph_in_a_long_document(reader):
    filler = ["Seals bask on warm rocks and gulls circle above them. " * 15] * 20
    document = "\n\n".join([*filler, ORCHARD, *filler, HARBOUR, *filler])
    answer = reader.ask("Who planted the orchard?", document)
    assert document[answer.start : answer.end] == answer.text == "Ines Varga"


def test_it_is_the_commands_default(rcqa):
    assert (
        json.loads(rcqa("ask", "Who planted the orchard?", "--context", ORCHARD, "--json").out)["text"] == "Ines Varga"
    )
    assert rcqa("evaluate", CLEAN).out == rcqa("evaluate", CLEAN, "--model", "builtin").out != ""


def test_a_starting_point_is_stored_as_a_path_unless_it_is_builtin(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(BUILTIN_READER, "sample")  # a dataset's name, which means nothing to train.init_from
    for given, stored in ("builtin", "builtin"), ("sample", str(tmp_path.resolve() / "sample")):
        job = prepare(Request(load_config("finetune:sample", {"train.init_from": given}), Run(tmp_path / "run")))
        assert job.manifest.config.train.init_from == stored


def test_an_empty_list_does_not_mean_the_default():
    with pytest.raises(InputError, match="list of models is empty"):
        Reader.load([])


def test_it_is_small_and_its_card_is_its_own():
    assert sum(path.stat().st_size for path in ASSETS.rglob("*") if path.is_file()) < 25e6
    rows, bundled = json.loads((ROOT / "results" / "quality.json").read_text()), load_trained("builtin")
    (card,) = (row for row in rows if (row["set"], row["reader"]) == ("SQuAD, by paragraph", "builtin"))
    assert card["f1"] == pytest.approx(bundled.evaluation["scores"]["f1"], abs=0.15)
