"""Our side of the benchmark: the product's own training step and inference."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from workload import Workload

from rcqa_jax.config import Config
from rcqa_jax.inference.scorer import on_devices
from rcqa_jax.model.network import Network, forward, initial_params
from rcqa_jax.model.output import Spans
from rcqa_jax.ops import paths
from rcqa_jax.training.devices import Devices, sharded_step
from rcqa_jax.training.step import Learner


def timed(work: Callable[[Any], Any], items: Sequence[Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready([work(item) for item in items])
    return time.perf_counter() - began


class Ours:
    def __init__(self, config: Config, workload: Workload, devices: Devices) -> None:
        vocabulary, key = workload.vocabulary, np.zeros(2, np.uint32)
        self._network = Network(config.model, vocabulary.alphabet_size)
        self.params = jax.device_get(initial_params(self._network, key, vocabulary.vectors.table.shape[1]))
        learner = Learner(self._network, config.optimizer, horizon=1)
        self._state = devices.replicate(jax.jit(learner.initial_state)(self.params, key))
        self._vectors = devices.replicate((vocabulary.vectors.table, vocabulary.vectors.scales))
        self._step, self._mesh = sharded_step(learner, devices.mesh), devices.mesh
        self._batches = [devices.shard(workload.ours(planned)) for planned in workload.bucketed]

    def logits(self, index: int) -> Spans:
        return on_devices(forward, self._network, self._mesh)(
            self._state.params, self._vectors, self._batches[index].inputs
        )

    def train(self, path: str = "") -> float:
        """`path` forces one of the ops' paths."""
        with paths.using(path):
            return timed(lambda batch: self._step(self._state, self._vectors, batch), self._batches)

    def compile(self, index: int, path: str = "") -> float:
        """The seconds to trace and compile the step for one shape. It forgets all that was compiled before."""
        jax.clear_caches()
        with paths.using(path):
            return timed(
                lambda batch: self._step.lower(self._state, self._vectors, batch).compile(), [self._batches[index]]
            )

    def infer(self) -> float:
        return timed(self.logits, range(len(self._batches)))
