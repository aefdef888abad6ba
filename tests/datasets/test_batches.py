import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rcqa_jax.datasets import pipeline
from rcqa_jax.datasets.collate import collate
from rcqa_jax.datasets.plan import FILLER, TrainingPlan, bucket_bounds, distinct_words, inference_plan
from rcqa_jax.datasets.rows import Rows
from rcqa_jax.text.vocabulary import Vocabulary
from tests.helpers import Toy, assert_equal


def random_rows(count, seed=0):
    random = np.random.default_rng(seed)

    def integers(low, high, size=count):
        return random.integers(low, high, size, dtype=np.int32)

    questions = np.where(np.arange(count) % 500 == 7, 30, integers(1, 9)).astype(np.int32)
    starts, spans = integers(0, 4000, (2, count)), integers(0, 9, (count, 2))
    return Rows(integers(1, 300, 5000), np.arange(count), starts[0], integers(0, 120), starts[1], questions, spans)


ROWS = random_rows(1203)
WORDS = Vocabulary.describe(Toy().vocabulary, ["", *(f"w{index}" for index in range(299))])._replace(
    vector=np.arange(300, dtype=np.int32)
)


def plan(seed=0, devices=2):
    return TrainingPlan(ROWS, batch_size=4, buckets=3, seed=seed, devices=devices)


def epoch(of, number):
    return list(of.between(number * of.steps_per_epoch, (number + 1) * of.steps_per_epoch))


def assert_fits(rows, planned):
    real = planned.rows[planned.rows != FILLER]
    assert rows.context_length[real].max() < planned.shape.context
    assert rows.question_length[real].max() <= planned.shape.question
    assert distinct_words(rows, planned.rows) <= planned.shape.words


def test_each_epoch_has_every_row_once_in_a_new_order_and_in_the_same_few_shapes():
    epochs = [epoch(plan(), number) for number in range(3)]
    orders = [np.concatenate([planned.rows.ravel() for planned in steps]).tolist() for steps in epochs]
    assert all(sorted(order) == [FILLER, *range(1203)] for order in orders)
    assert orders[0] != orders[1]
    assert len({planned.shape for steps in epochs for planned in steps}) == 3
    for planned in itertools.chain(*epochs):
        assert_fits(ROWS, planned)


def test_the_rows_of_a_step_depend_on_the_seed_alone():
    assert plan(devices=1)[700].rows.ravel().tolist() == plan(devices=4)[700].rows.ravel().tolist()
    assert plan(seed=1)[700].rows.tolist() != plan()[700].rows.tolist()


def test_hosts_take_complementary_shares():
    shares = [next(plan().between(5, 6, slice(host, host + 1))) for host in (0, 1)]
    assert np.concatenate([share.rows for share in shares]).tolist() == plan()[5].rows.tolist()


@given(st.lists(st.integers(1, 60), min_size=1, max_size=30), st.integers(1, 3))
def test_buckets_leave_the_least_padding(lengths, count):
    def tokens(bounds):
        return sum(min((bound for bound in bounds if bound >= length), default=10**6) for length in lengths)

    bounds = bucket_bounds(np.array(lengths), count)
    assert len(bounds) <= count
    assert tokens(bounds) == min(map(tokens, itertools.combinations(range(8, 65, 8), count)))


@given(st.integers(1, 200), st.sampled_from([1, 2, 8]))
def test_inference_reads_every_row_once(count, devices):
    rows = random_rows(count, seed=count)
    steps = inference_plan(rows, 8 * devices, devices)
    assert sorted(row for planned in steps for row in planned.rows.ravel() if row != FILLER) == list(range(count))
    for planned in steps:
        assert_fits(rows, planned)


def test_each_device_can_spell_out_its_tokens_from_its_own_table():
    planned = plan()[3]
    batch = collate(ROWS, WORDS, planned).inputs
    for slot, row in enumerate(planned.rows.ravel()):
        table = batch.words.vector.reshape(2, -1)[slot // 2]
        context = ROWS.tokens[ROWS.context_start[row] :][: ROWS.context_length[row]]
        question = ROWS.tokens[ROWS.question_start[row] :][: ROWS.question_length[row]]
        assert table[batch.context[slot, : batch.context_length[slot]]].tolist() == [0, *context]
        assert table[batch.question[slot, : batch.question_length[slot]]].tolist() == question.tolist()


def test_tf_data_and_numpy_give_equal_batches():
    pytest.importorskip("tensorflow")
    steps = epoch(plan(), 1)
    from_tf = list(pipeline.tf_batches(pipeline.tensorflow(), ROWS, WORDS, steps))
    from_numpy = list(pipeline.numpy_batches(ROWS, WORDS, steps))
    assert sum(batch.targets.weight.sum() for batch in from_tf) == len(ROWS)
    assert_equal(from_tf, from_numpy)
    assert [x.dtype for x in jax.tree.leaves(from_tf[0])] == [x.dtype for x in jax.tree.leaves(from_numpy[0])]


def test_tensorflow_is_told_to_see_no_accelerator(monkeypatch):
    tf, visible = pytest.importorskip("tensorflow"), {}
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda devices, kind: visible.update({kind: devices}))
    pipeline.tensorflow.__wrapped__()
    assert visible == {"GPU": [], "TPU": []}
