"""The devices and hosts that share a batch, and the step compiled for them."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AbstractMesh, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from rcqa_jax.batch import Batch
from rcqa_jax.compiler import tuned_jit
from rcqa_jax.config import TrainConfig
from rcqa_jax.errors import InputError
from rcqa_jax.model.network import WordVectors
from rcqa_jax.training.step import DATA_AXIS, Learner, StepMetrics, TrainState

T = TypeVar("T")
Step = Callable[[TrainState, WordVectors, Batch], tuple[TrainState, StepMetrics]]


class Devices:
    def __init__(self, config: TrainConfig) -> None:
        self._parallelism, self.hosts, self.is_lead = config.parallelism, jax.process_count(), jax.process_index() == 0
        if self.hosts > 1 and config.parallelism == "pmap":
            raise InputError("train.parallelism=pmap is for one host; use jit on several")
        available = jax.local_device_count()
        # Idle cores are tolerable, and an idle accelerator is a mistake.
        counts = range(available, 0, -1) if jax.default_backend() == "cpu" else [available]
        self.local_count = next((count for count in counts if config.batch_size % (count * self.hosts) == 0), 0)
        if not self.local_count:
            raise InputError(
                f"train.batch_size={config.batch_size} must be a multiple of the {jax.device_count()} devices"
            )
        devices = [device for host in range(self.hosts) for device in jax.local_devices(host)[: self.local_count]]
        self.count = len(devices)
        self.local_share = slice(jax.process_index() * self.local_count, (jax.process_index() + 1) * self.local_count)
        self.mesh = Mesh(np.array(devices), (DATA_AXIS,))
        self.everywhere = NamedSharding(self.mesh, P())

    def __str__(self) -> str:
        return f"{self.count} x {self.mesh.devices[0].device_kind}" + (f" on {self.hosts} hosts" * (self.hosts > 1))

    def replicate(self, tree: T) -> T:
        """Puts what every host has a copy of on all the devices."""
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.everywhere, np.asarray(x)), tree)

    def shard(self, batch: Batch) -> Batch:
        """Splits this host's share of a batch over its devices."""
        if self._parallelism == "pmap":
            return jax.tree.map(lambda x: x.reshape(self.count, -1, *x.shape[1:]), batch)
        return jax.make_array_from_process_local_data(NamedSharding(self.mesh, P(DATA_AXIS)), batch)

    def compile(self, learner: Learner) -> Step:
        return _compiled(learner, self._parallelism, self.mesh)

    def barrier(self, name: str) -> None:
        if self.hosts > 1:
            multihost_utils.sync_global_devices(name)

    def largest(self, value: float) -> float:
        """The largest of the hosts' values, so that they all decide alike."""
        return float(multihost_utils.process_allgather(np.float32(value)).max()) if self.hosts > 1 else value


def to_host(tree: Any) -> Any:
    """NumPy copies of replicated arrays, from this host's own devices."""
    return jax.device_get(jax.tree.map(lambda x: x.addressable_data(0), tree))


@functools.lru_cache(maxsize=2)
def _compiled(learner: Learner, parallelism: str, mesh: Mesh) -> Step:
    """The state is not donated: it is a few megabytes, and the loop keeps the one before to fall back on."""
    if parallelism == "pmap":
        return jax.pmap(learner.step, DATA_AXIS, in_axes=(None, None, 0), out_axes=None, devices=list(mesh.devices))
    return sharded_step(learner, mesh)


def sharded_step(learner: Learner, mesh: Mesh | AbstractMesh) -> Any:
    # Without the check of varying axes, autodiff adds no sum of its own to the step's psum.
    specs = P(), P(), P(DATA_AXIS)
    return tuned_jit(jax.shard_map(learner.step, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False))
