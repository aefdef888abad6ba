"""Two kinds of "no", a teacher, and an encoder: from the labels to the exported reader."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest

from rcqa_jax import InputError, Reader
from rcqa_jax.batch import Lesson, Targets
from rcqa_jax.config import Config, ModelConfig, settings
from rcqa_jax.datasets import teaching
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.datasets.rows import training_rows
from rcqa_jax.inference.decoding import LogProbabilities
from rcqa_jax.model.answerability import Answerability
from rcqa_jax.model.layer import Text
from rcqa_jax.model.output import Spans
from rcqa_jax.storage.load import load_trained
from rcqa_jax.text.encoder import Encoder, open_encoder
from rcqa_jax.text.teacher import Teacher
from rcqa_jax.training.lessons import lessons
from rcqa_jax.training.losses import example_losses
from tests import stand_ins
from tests.helpers import CLEAN, assert_close, assert_same_answers, write_json
from tests.inference.test_reader import PAIRS

WALL = "The wall was built by Martin Hale in 1868."
EXAMPLES = [
    Example("answerable", WALL, "When was it built?", (Gold("1868", 37),)),
    Example("near miss", WALL, "Who demolished it?", ()),
    Example("negative", "Gulls nest here.", "When was it built?", ()),
]


@pytest.fixture
def teacher(tmp_path):
    return str(stand_ins.teacher(tmp_path / "teacher", WALL, "Martin", "Hale"))


def lesson_of(values):
    corpus, config = Corpus.from_examples(EXAMPLES), settings.build(Config, values)
    return lessons(corpus, 2, training_rows(corpus, config.data)[0], config)


@pytest.mark.parametrize(("near_misses", "irrelevant"), [(True, [0, 0, 1]), (False, [0, 1, 1])])
def test_a_made_up_negative_is_irrelevant_and_the_datas_own_may_be_a_near_miss(near_misses, irrelevant):
    lesson = lesson_of(
        {"model.answerability_head": True, "model.relevance_head": True, "data.near_misses": near_misses}
    )
    assert (lesson.irrelevant.tolist(), lesson.near_miss.tolist()) == (irrelevant, [0, near_misses, 0])
    assert lesson_of({}) is None


def test_a_teachers_opinion_is_mixed_in_by_its_weight(teacher):
    lesson = lesson_of({"data.teacher": teacher, "data.teacher_weight": 0.25, "data.near_misses": True})
    spread = np.zeros((3, 2, 11))
    np.add.at(spread, (*np.indices(lesson.places.shape)[:2], lesson.places), lesson.shares)
    expected = np.zeros_like(spread)
    expected[0, :, 9], expected[:2, 0, 6], expected[:2, 1, 7] = 0.75, 0.25, 0.25
    assert_close([spread, lesson.near_miss], [expected, np.array([0, 0.75, 0])], 1e-3)


def test_a_teacher_finds_an_answer_past_its_first_window(teacher):
    context = "The wall . " * 400 + WALL
    opinion = Teacher(teacher)("Who?", context)
    assert (context[opinion.start : opinion.end], opinion.no_answer < 0.01) == ("Martin Hale", True)
    assert Teacher(teacher)("Who?", "").no_answer == 1


def test_a_teacher_labels_what_it_can_and_is_asked_each_question_once(teacher, monkeypatch):
    corpus = Corpus.from_examples([EXAMPLES[0], *(each._replace(answers=None) for each in EXAMPLES[1:])])
    expected = [EXAMPLES[0].answers, (Gold("Martin Hale", 22),)]
    assert [each.answers for each in teaching.labelled_by(teacher, corpus).examples] == expected
    monkeypatch.setattr(teaching, "Teacher", None)
    assert [each.answers for each in teaching.labelled_by(teacher, corpus.subset([2, 0, 1], "")).examples] == expected


def test_a_teacher_that_cannot_be_converted_says_what_that_takes(tmp_path):
    with pytest.raises(InputError, match="pip install torch transformers"):
        Teacher(str(tmp_path))


@pytest.mark.parametrize("has_head", [False, True])
def test_a_lesson_of_hard_labels_has_the_ordinary_loss(has_head):
    ends = jax.nn.log_softmax(np.random.default_rng(0).standard_normal((2, 2, 4)))
    ends = ends.at[1, :, 0].set(ends[0, :, 0]).at[1, :, 1:].set(ends[0, :, :0:-1])  # Each has half of the null's.
    config, span = ModelConfig(answerability_head=has_head, answerability_weight=3), np.array([[1, 2], [0, 0]])
    lesson = Lesson(span[..., None], span[..., None] > 0, np.array([0, 1]), np.zeros(2), np.ones(2))
    plain, taught = (example_losses(config, Spans(*ends), Targets(span, np.ones(2), each)) for each in (None, lesson))
    assert_close(sum(plain.values()), sum(taught.values()))


def test_the_two_kinds_add_up_to_no_answer_and_the_everyday_rule_keeps_one():
    random = np.random.default_rng(0)
    text, logits = (
        Text(random.standard_normal((1, 5, 4), np.float32), np.ones((1, 5), bool)),
        random.standard_normal((2, 1, 5)),
    )
    spans, _ = Answerability(4, judges_relevance=True).init_with_output(jax.random.key(0), *logits, text, text, None)
    strict, (irrelevant, near_miss) = (
        LogProbabilities(*(np.asarray(x[0]) for x in spans)),
        jax.nn.sigmoid(spans.doubts[0]),
    )
    relevant = 1 - irrelevant
    for (start, end, _), null, answer in (
        (strict, irrelevant + relevant * near_miss, relevant * (1 - near_miss)),
        (strict.everyday(), irrelevant, relevant * (1 - near_miss) ** 0.5),
    ):
        assert_close([np.exp(start[0] + end[0]), np.exp(start[1:, None] + end[1:]).sum()], [null, answer])


def test_a_words_features_are_those_of_its_pieces_however_long_the_text(tmp_path):
    encoder = Encoder(str(stand_ins.encoder(tmp_path / "encoder", WALL)))
    features = encoder.read(["wall", *["was"] * 600, "wall", "\u200b", "wall.", "."])
    assert (features.shape, features[0].tolist()) == ((605, 5), features[601].tolist())
    assert features[-2].tolist() not in (features[0].tolist(), features[-1].tolist())


def test_a_trained_model_gains_an_encoder_learns_from_a_teacher_and_is_exported(rcqa, trained, teacher, tmp_path):
    encoder = stand_ins.encoder(tmp_path / "encoder", " ".join(map(" ".join, PAIRS)))
    unlabelled = write_json(tmp_path / "more.json", [{"context": WALL, "question": "Who built the wall?"}])
    values = {"train.init_from": trained, "data.train": CLEAN, "data.eval": CLEAN, "data.extra_train": unlabelled}
    values |= {"model.encoder": encoder, "optimizer.learning_rate": 0.02, "train.eval_every": 40}
    train = (
        "train",
        "--config=finetune",
        *(f"--config.{k}={v}" for k, v in values.items()),
        f"--workdir={tmp_path / 'run'}",
    )
    assert "set data.teacher" in rcqa(*train).err
    for steps in (20, 40):  # The second resumes.
        result = rcqa(
            *train,
            f"--config.data.teacher={teacher}",
            "--config.data.teacher_weight=0.05",
            f"--config.train.max_steps={steps}",
        )
        assert result.status == 0, result.err
    first = json.loads((tmp_path / "run" / "metrics.jsonl").read_text().splitlines()[0])
    assert first["nll"] == pytest.approx(load_trained(trained).evaluation["scores"]["nll"], abs=1e-4)

    assert rcqa("export", tmp_path / "run", "--checkpoint=latest", "--out", tmp_path / "export").status == 0
    assert str(tmp_path) not in (tmp_path / "export" / "reader.json").read_text()
    shutil.copytree(encoder, tmp_path / "export" / "encoder")
    reader, pairs = Reader.load(tmp_path / "export", backend="onnx"), [*PAIRS, ("Who built the wall?", WALL)]
    assert_same_answers(reader.ask_many(pairs), Reader.load(tmp_path / "run", checkpoint="latest").ask_many(pairs))
    assert "Training on 7 examples" in result.err  # the six of clean.json, and the one that the teacher labelled
    assert load_trained(tmp_path / "export").params["embedding"]["encoder_projection"]["kernel"].any()

    stand_ins.encoder(other := tmp_path / "other", WALL, seed=1)
    swapped = dataclasses.replace(load_trained(tmp_path / "export").config.model, encoder=str(other))
    with pytest.raises(InputError, match="checksum differs"):
        open_encoder(swapped)
