import dataclasses
import re

import jax
import numpy as np
import pytest
from jax import export
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

from rcqa_jax.config import OptimizerConfig, TrainConfig
from rcqa_jax.config.recipes import load_config
from rcqa_jax.datasets.plan import FILLER
from rcqa_jax.model.network import Network, forward, initial_params
from rcqa_jax.ops import paths
from rcqa_jax.storage.selection import selection_error
from rcqa_jax.training.devices import Devices, sharded_step, to_host
from rcqa_jax.training.losses import example_losses
from rcqa_jax.training.optimizer import make_plateau, make_schedule
from rcqa_jax.training.step import Learner
from tests.helpers import TINY_SETTINGS, Toy, assert_close, random_like

KEY = np.array([0, 7], np.uint32)


@pytest.fixture(scope="module")
def toy():
    return Toy()


@pytest.fixture(scope="module")
def single_device(toy):
    """A learner, its weights, and the loss and the gradient of three examples by plain autodiff."""
    model = load_config("bidaf", {**TINY_SETTINGS, "model.characters": "cnn", "model.character_size": 4}).model
    network = Network(model, toy.vocabulary.alphabet_size)
    params, batch = random_like(jax.eval_shape(lambda: initial_params(network, KEY, 6))), toy.batch([4, 0, 2])

    def loss(params):
        spans = forward(network, params, toy.vectors, batch.inputs, jax.random.fold_in(KEY, 0))
        return sum(example_losses(model, spans, batch.targets).values()).mean()

    optimizer = OptimizerConfig(learning_rate=0.3, rho=0.95, epsilon=0.01, clip_norm=0.5)
    return Learner(network, optimizer, horizon=10), params, *jax.device_get(jax.jit(jax.value_and_grad(loss))(params))


@pytest.mark.usefixtures("exact_products")
@pytest.mark.parametrize("parallelism", ["jit", "pmap"])
def test_a_step_on_two_devices_applies_the_single_device_gradient(toy, single_device, parallelism):
    learner, params, loss, gradient = single_device
    devices = Devices(TrainConfig(batch_size=4, parallelism=parallelism))
    assert devices.count == 2
    state = jax.jit(learner.initial_state)(params, KEY)
    state = state._replace(plateau=state.plateau._replace(scale=np.float32(0.5)))
    inputs = *devices.replicate((state, toy.vectors)), devices.shard(toy.batch([[4, 0], [2, FILLER]]))
    state, measured = to_host(devices.compile(learner)(*inputs))

    norm = np.sqrt(sum((leaf**2).sum() for leaf in jax.tree.leaves(gradient)))
    assert norm > learner.config.clip_norm

    def adadelta(weight, slope):
        clipped = slope * 0.5 / norm
        return weight - 0.5 * 0.3 * np.sqrt(0.01) / np.sqrt(0.05 * clipped**2 + 0.01) * clipped

    expected, values = jax.tree.map(adadelta, params, gradient), measured.compute()
    assert_close([values["loss"], values["gradient_norm"], values["learning_rate"]], [loss, norm, 0.15])
    assert_close(values["start_loss"] + values["end_loss"], loss)
    assert_close(state.params, expected, 5e-7)
    assert_close(state.averaged, jax.tree.map(lambda old, new: 0.1 * old + 0.9 * new, params, expected), 5e-7)


@pytest.mark.parametrize(("platform", "path"), [("tpu", paths.SCAN), ("cuda", paths.GPU)])
@pytest.mark.parametrize(
    "spec", ["bidaf", "bidaf_char", "rnet", "rnet_original", "rnet_improved", "qanet", "friends", "recommended"]
)
def test_the_step_lowers_for_an_accelerator_in_bfloat16(toy, spec, platform, path):
    config = load_config(spec, {"model.dtype": "bfloat16"})
    learner = Learner(Network(config.model, toy.vocabulary.alphabet_size), config.optimizer, 10)
    state = jax.eval_shape(lambda: learner.initial_state(initial_params(learner.network, KEY, 6), KEY))
    mesh = AbstractMesh((2,), ("data",))

    def shapes(tree, spec):
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=NamedSharding(mesh, spec)), tree)

    inputs = shapes(state, P()), shapes(toy.vectors, P()), shapes(toy.batch([[0], [1]]), P("data"))
    with paths.using(path):
        lowered = export.export(sharded_step(learner, mesh), platforms=[platform])(*inputs)
    products = re.findall(r"stablehlo.dot_general.*-> tensor<.*x(\w+)>", lowered.mlir_module())
    assert products.count("bf16") > 0.9 * len(products) > 0
    assert not any(output.dtype == "bfloat16" for output in lowered.out_avals)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("constant", [1, 1, 1, 1]), ("exponential", [1, 0.2, 0.04, 0.04]), ("cosine", [1, 0.52, 0.04, 0.04])],
)
def test_schedules_warm_up_decay_over_the_horizon_and_then_stay(kind, expected):
    config = OptimizerConfig(learning_rate=1, schedule=kind, warmup_steps=4, final_rate_ratio=0.04)
    rates = [float(make_schedule(config, horizon=104)(step)) for step in (0, 2, 4, 54, 104, 500)]
    assert rates == pytest.approx([0.2, 0.6, *expected], rel=1e-5)
    assert make_schedule(dataclasses.replace(config, warmup_steps=0), 104)(0) == 1


@pytest.mark.parametrize(("patience", "expected"), [(3, [1, 1, 1, 1, 0.5, 0.5, 0.5]), (None, [1] * 7)])
def test_the_rate_halves_after_three_evaluations_without_a_better_score(patience, expected):
    plateau, scales = make_plateau(OptimizerConfig(plateau_patience=patience)), []
    state = plateau.init({"weight": np.zeros(1, np.float32)})
    for error in (40, 39, 39, 39.5, 39.1, 38, 38):
        _, state = plateau.update({}, state, value=error)
        scales.append(float(state.scale))
    assert scales == expected


def test_nll_ranks_evaluations_until_f1_is_clearly_above_always_abstaining():
    worst_first = [(52.1, 6.0), (49.0, 4.0), (53.0, 3.9), (55.0, 4.5), (60.0, 5.0)]
    errors = [selection_error({"f1": f1, "nll": nll, "total": 1000, "NoAns_total": 521}) for f1, nll in worst_first]
    assert errors == sorted(set(errors), reverse=True)
