import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_softmax, logit

from rcqa_jax.config import DecodeConfig
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import Example, Gold
from rcqa_jax.inference import verdicts
from rcqa_jax.inference.answers import top_answers
from rcqa_jax.inference.calibration import Calibration, Outcomes, best_threshold, calibration_error
from rcqa_jax.inference.decoding import candidates
from rcqa_jax.inference.evaluation import evaluate
from rcqa_jax.inference.excerpts import Excerpts


def reading_of(context, answers=None, question="Why?"):
    return Excerpts.choose(Corpus.from_examples([Example("1", context, question, answers)]), DecodeConfig())


def verdict(excerpts, start, end, max_tokens=15, threshold=None):
    raw = candidates(dataclasses.replace(excerpts, max_answer_tokens=max_tokens), [(np.log(start), np.log(end))], 0)
    return verdicts.decide(raw, Calibration(), threshold)


def texts(excerpts, decided, count=1):
    return [answer.text for answer in top_answers(excerpts.corpus, 0, decided, count)]


def random_case(length, seed):
    excerpts = reading_of(" ".join(f"w{index}" for index in range(length)))
    return excerpts, *np.exp(log_softmax(3 * np.random.default_rng(seed).standard_normal((2, length + 1)), axis=1))


@given(st.integers(0, 25), st.integers(1, 16), st.integers(0, 10**6))
def test_decoding_equals_a_search_of_all_spans(length, max_tokens, seed):
    excerpts, start, end = random_case(length, seed)
    spans = [(0, 0), *((i, j) for i in range(1, length + 1) for j in range(i, min(i + max_tokens, length + 1)))]
    i, j = max(spans, key=lambda span: start[span[0]] * end[span[1]])
    (answer,) = top_answers(excerpts.corpus, 0, verdict(excerpts, start, end, max_tokens), 1)
    assert answer.text == " ".join(f"w{index}" for index in range(i - 1, j) if i)
    assert answer.score == pytest.approx(start[i] * end[j], abs=1e-8)


@given(st.integers(1, 25), st.integers(0, 10**6))
def test_top_answers_are_ranked_and_do_not_overlap(length, seed):
    excerpts, start, end = random_case(length, seed)
    answers = top_answers(excerpts.corpus, 0, verdict(excerpts, start, end, threshold=1), 5)
    assert [answer.score for answer in answers] == sorted((answer.score for answer in answers), reverse=True)
    assert all(a.end <= b.start or b.end <= a.start for a, b in itertools.combinations(answers, 2))
    assert len(answers) == 5 or sum(len(answer.text.split()) for answer in answers) == length


def test_top_answers_do_not_repeat_a_text():
    excerpts, ends = reading_of("Oslo oslo Bergen"), [0.01, 0.5, 0.3, 0.19]
    assert texts(excerpts, verdict(excerpts, ends, ends, max_tokens=1), 3) == ["Oslo", "Bergen"]


def test_a_threshold_trades_coverage_for_precision():
    excerpts, ends = reading_of("x y"), [0.5, 0.4, 0.1]
    assert [texts(excerpts, verdict(excerpts, ends, ends, threshold=p))[0] for p in (None, 0.2, 0.3)] == ["", "", "x"]


def test_a_confident_answer_from_an_unrelated_paragraph_loses_to_a_fair_one():
    filler = "and so on " * 50
    excerpts = reading_of(
        f"{filler} Paris\n\n{filler} otters live in rivers\n\n{filler} Rome", question="Where do otters live?"
    )

    def pointing_at_the_last_token(row):
        ends = np.full(excerpts.rows.context_length[row] + 1, 1e-4)
        ends[-1] = 0.75 if excerpts.weights[row] == 1 else 0.99
        return np.log(ends), np.log(ends)

    raw = candidates(excerpts, [pointing_at_the_last_token(row) for row in range(3)], 0)
    assert texts(excerpts, verdicts.decide(raw, Calibration(), None)) == ["rivers"]


def test_evaluation_gives_nll_and_span_f1_whether_or_not_the_model_abstains():
    excerpts, start, end = reading_of("x y z", (Gold("y z", 2),)), [0.6, 0.1, 0.25, 0.05], [0.6, 0.1, 0.2, 0.1]
    scores = evaluate(excerpts, [verdict(excerpts, start, end)], [[(np.log(start), np.log(end))]])
    assert [scores[key] for key in ("f1", "AvNA", "span_f1", "nll")] == pytest.approx([0, 0, 200 / 3, -np.log(0.025)])


@pytest.mark.parametrize(("rule", "expected"), [("average", "y"), ("poster", "z"), ("vote", "x")])
def test_ensemble_rules(rule, expected):
    excerpts, x, y = reading_of("x y z"), [0.01, 0.5, 0.48, 0.01], [0.01, 0.01, 0.9, 0.08]
    members = [(x, x), (x, x), (y, y), ([0.3, 0.2, 0.1, 0.4], [0.01, 0.01, 0.01, 0.97])]
    combined = verdicts.RULES[rule]([verdict(excerpts, *ends, max_tokens=1) for ends in members])
    assert texts(excerpts, combined) == [expected]


@pytest.mark.parametrize("rule", verdicts.RULES.values())
def test_an_ensemble_abstains_when_its_members_do(rule):
    excerpts, null, answer = reading_of("x"), [0.9, 0.1], [0.4, 0.6]
    assert texts(excerpts, rule([verdict(excerpts, ends, ends) for ends in (null, answer, null)])) == [""]


def test_a_vote_counts_a_span_that_members_chose_in_different_windows():
    corpus = Corpus.from_examples([Example("1", "a b c d e f", "Why?", None)])
    excerpts = Excerpts.choose(corpus, DecodeConfig(window_tokens=4, window_stride=2, max_answer_tokens=1))

    def choosing(window, position, confidence):
        ends = np.log(np.full((2, 5), 0.01))
        ends[window, position] = np.log(confidence)
        return verdicts.decide(candidates(excerpts, list(zip(ends, ends, strict=True)), 0), Calibration(), None)

    members = [choosing(0, 3, 0.6), choosing(1, 1, 0.6), choosing(1, 4, 0.7)]
    assert [texts(excerpts, member) for member in members] == [["c"], ["c"], ["f"]]
    assert texts(excerpts, verdicts.vote(members)) == texts(excerpts, verdicts.average(members)) == ["c"]


@pytest.mark.parametrize("rule", verdicts.RULES.values())
@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=4), st.floats(0, 0.2))
def test_every_rule_abstains_just_above_the_threshold(rule, seeds, threshold):
    combined = rule([verdict(*random_case(3, seed), threshold=threshold) for seed in seeds])
    assert combined.abstains == (combined.candidates.no_answer > threshold)


@pytest.mark.parametrize("rule", verdicts.RULES.values())
@given(st.integers(0, 10**6), st.sampled_from([None, 0.3]))
def test_a_calibrated_model_with_itself_decides_as_it_does_alone(rule, seed, threshold):
    excerpts, start, end = random_case(2, seed)
    raw = candidates(excerpts, [(np.log(start), np.log(end))], 0)
    alone = verdicts.decide(raw, Calibration((0.5, 0.1, 2.0), (-0.2, 0.6, -1.0)), threshold)
    assert texts(excerpts, rule([alone, alone])) == texts(excerpts, alone)


def test_calibration_mends_an_overconfident_model_and_fits_a_real_threshold():
    random = np.random.default_rng(0)
    truth = random.uniform(0.02, 0.98, 4000)
    unanswerable, null = (random.random(4000) < truth).astype(float), expit(3 * logit(truth) - 2)
    exact = (1 - unanswerable) * (random.random(4000) < 0.5)
    fitted = Calibration.fit(Outcomes(null, np.full(4000, 0.5), unanswerable, exact, exact))
    assert fitted.no_answer[::2] == pytest.approx((1 / 3, 2 / 3), abs=0.08)
    assert calibration_error(null, unanswerable) > 0.1
    assert calibration_error(expit(fitted.no_answer[0] * logit(null) + fitted.no_answer[2]), unanswerable) < 0.03
    assert fitted.threshold == pytest.approx(1 / 3, abs=0.08)  # where (1 - p) / 2 = p


@pytest.mark.parametrize("unanswerable", [np.arange(20) % 2, np.zeros(500), np.ones(500)], ids=["few", "none", "all"])
def test_calibration_stays_as_it_was_on_too_little_data_or_one_class(unanswerable):
    half = np.full(len(unanswerable), 0.5)
    outcomes, parents = (
        Outcomes(half, half, unanswerable, *[1 - unanswerable] * 2),
        Calibration((1, 2, 3), (4, 5, 6), 0.7),
    )
    assert (Calibration.fit(outcomes), Calibration.fit(outcomes, kept=parents)) == (Calibration(), parents)


def test_the_threshold_never_splits_equal_probabilities():
    unanswerable = np.array([0, 0, 1, 1])
    assert best_threshold(np.array([0.2, 0.6, 0.6, 0.6]), unanswerable, 1 - unanswerable, 0) == pytest.approx(0.4)


@pytest.mark.parametrize(("floor", "threshold"), [(0, 0.15), (25, 0.15), (26, 0.55), (75, 0.55), (100, 0.55)])
def test_the_threshold_keeps_answering_as_far_as_it_can(floor, threshold):
    no_answer, unanswerable = np.arange(1, 9) / 10, np.array([0, 1, 1, 0, 0, 1, 0, 1])
    f1 = np.array([1, 0, 0, 1, 0.5, 0, 0, 0])
    assert best_threshold(no_answer, unanswerable, f1, floor) == pytest.approx(threshold)
