"""Runs a network over rows, on this host's devices."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from tqdm.auto import tqdm

from rcqa_jax.compiler import tuned_jit
from rcqa_jax.config import ModelConfig
from rcqa_jax.datasets.collate import collate
from rcqa_jax.datasets.features import row_features, with_features
from rcqa_jax.datasets.plan import FILLER, inference_plan
from rcqa_jax.inference.decoding import LogProbabilities
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.model.network import Network, Params, WordVectors, attention_maps, check_params, forward
from rcqa_jax.text.encoder import open_encoder
from rcqa_jax.text.vocabulary import Vocabulary

CPU_ROWS_PER_DEVICE, ACCELERATOR_ROWS_PER_DEVICE = 32, 256
# Fewer rows than this go to one device.
MIN_ROWS_TO_SHARE = 32


class Scorer:
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, params: Params) -> None:
        self._network, self._vocabulary = Network(config, vocabulary.alphabet_size), vocabulary
        check_params(self._network, params, vocabulary.vectors.table.shape[1])
        self._encoder = open_encoder(config)
        self._variables = params, (vocabulary.vectors.table, vocabulary.vectors.scales)
        self._placed: dict[Mesh, tuple[Params, WordVectors]] = {}

    def spans(self, excerpts: Excerpts, progress: bool = False) -> list[LogProbabilities]:
        """Each row's log-probabilities, without padding."""
        return [spans for _, spans in sorted(dict(self.stream(excerpts, progress)).items())]

    def stream(self, excerpts: Excerpts, progress: bool = False) -> Iterator[tuple[int, LogProbabilities]]:
        """The same with row numbers, as each batch is done."""
        for row, (start, end, doubts) in self._run(forward, excerpts, progress):
            length = excerpts.rows.context_length[row] + 1
            yield row, LogProbabilities(start[:length], end[:length], doubts)

    def attention(self, excerpts: Excerpts) -> dict[int, dict[str, np.ndarray]]:
        """Each row's attention maps, with padding."""
        return dict(self._run(attention_maps, excerpts, progress=False))

    def _run(self, function: Callable[..., Any], excerpts: Excerpts, progress: bool) -> Iterator[tuple[int, Any]]:
        devices = jax.local_devices()[: None if len(excerpts.rows) >= MIN_ROWS_TO_SHARE else 1]
        mesh = Mesh(np.array(devices), ("data",))
        if mesh not in self._placed:
            self._placed[mesh] = jax.device_put(self._variables, NamedSharding(mesh, P()))
        per_device = CPU_ROWS_PER_DEVICE if devices[0].platform == "cpu" else ACCELERATOR_ROWS_PER_DEVICE
        plan = inference_plan(excerpts.rows, per_device * len(devices), len(devices))
        words = self._vocabulary.describe(excerpts.corpus.words)
        for planned in tqdm(plan, "reading", unit=" batches", delay=2, leave=False, disable=None) if progress else plan:
            inputs = collate(excerpts.rows, words, planned).inputs
            if self._encoder:
                inputs = with_features(
                    inputs, functools.partial(row_features, self._encoder, excerpts.corpus, excerpts.rows)
                )
            outputs = on_devices(function, self._network, mesh)(*self._placed[mesh], inputs)
            leaves, structure = jax.tree.flatten(jax.device_get(outputs))
            for slot, row in enumerate(planned.rows.ravel().tolist()):
                if row != FILLER:
                    yield row, jax.tree.unflatten(structure, [leaf[slot] for leaf in leaves])


@functools.cache
def on_devices(function: Callable[..., Any], network: Network, mesh: Mesh) -> Any:
    """`function(network, params, vectors, inputs)`, compiled, with the batch split over the mesh."""
    on_device, specs = functools.partial(function, network), (P(), P(), P("data"))
    return tuned_jit(jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=P("data"), check_vma=False))
