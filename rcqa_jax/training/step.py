"""The training state, and the one pure step that `jit`, `pmap` and many hosts all run."""

import dataclasses
import functools
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from clu import metrics
from jax import lax
from jaxtyping import Array

from rcqa_jax.batch import Batch
from rcqa_jax.config import OptimizerConfig
from rcqa_jax.model.network import Network, Params, WordVectors, forward
from rcqa_jax.ops import paths
from rcqa_jax.training.losses import example_losses
from rcqa_jax.training.optimizer import make_optimizer, make_plateau, make_schedule

DATA_AXIS = "data"


class TrainState(NamedTuple):
    step: Array
    params: Params
    averaged: Params
    optimizer: optax.OptState
    plateau: Any
    key: Array  # as raw bits, which Orbax and several hosts handle like any array


# Its fields depend on the parts of the model's loss.
StepMetrics: TypeAlias = metrics.Collection


@functools.cache
def _metrics_of(averaged: tuple[str, ...]) -> type[StepMetrics]:
    kinds = dict.fromkeys(averaged, metrics.Average) | dict.fromkeys(
        ("weight_norm", "learning_rate"), metrics.LastValue
    )
    return StepMetrics.create(**{name: kind.from_output(name) for name, kind in kinds.items()})


@dataclasses.dataclass(frozen=True)
class Learner:
    """The static side of training. It is hashable, so equal learners share their compiled steps."""

    network: Network
    config: OptimizerConfig
    horizon: int

    def initial_state(self, params: Params, key: Array) -> TrainState:
        optimizer, plateau = make_optimizer(self.config, self.horizon), make_plateau(self.config)
        return TrainState(jnp.int32(0), params, params, optimizer.init(params), plateau.init(params), key)

    def gradient(
        self, params: Params, vectors: WordVectors, batch: Batch, key: Array
    ) -> tuple[Params, dict[str, Array]]:
        """Of the mean loss over the real rows of all devices, with that loss's parts. Runs where DATA_AXIS is bound."""

        def loss_sum(params: Params) -> tuple[Array, dict[str, Array]]:
            spans = forward(self.network, params, vectors, batch.inputs, dropout_key=key)
            losses = example_losses(self.network.config, spans, batch.targets)
            parts = {name: (loss * batch.targets.weight).sum() for name, loss in losses.items()}
            return optax.tree.sum(parts), parts

        with paths.using(paths.current(training=True)):
            sums, rows = lax.psum((jax.grad(loss_sum, has_aux=True)(params), batch.targets.weight.sum()), DATA_AXIS)
        return jax.tree.map(lambda total: total / rows, sums)

    def step(self, state: TrainState, vectors: WordVectors, batch: Batch) -> tuple[TrainState, StepMetrics]:
        gradient, losses = self.gradient(state.params, vectors, batch, jax.random.fold_in(state.key, state.step))
        updates, optimizer = make_optimizer(self.config, self.horizon).update(gradient, state.optimizer, state.params)
        params = optax.apply_updates(state.params, optax.tree.scale(state.plateau.scale, updates))
        decay = jnp.minimum(self.config.average_decay, (1 + state.step) / (10 + state.step))
        averaged = optax.incremental_update(params, state.averaged, step_size=1 - decay)
        means = {"loss": optax.tree.sum(losses), **losses, "gradient_norm": optax.tree.norm(gradient)}
        measured = _metrics_of(tuple(means)).single_from_model_output(
            **means,
            weight_norm=optax.tree.norm(params),
            learning_rate=make_schedule(self.config, self.horizon)(state.step) * state.plateau.scale,
        )
        return state._replace(step=state.step + 1, params=params, averaged=averaged, optimizer=optimizer), measured

    def after_evaluation(self, state: TrainState, error: float) -> TrainState:
        _, plateau = make_plateau(self.config).update({}, state.plateau, value=error)
        return state._replace(plateau=plateau)
