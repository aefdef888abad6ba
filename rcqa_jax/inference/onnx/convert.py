"""Traces the network on one row of any length, and writes what it does as an ONNX model."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from onnx import helper

from rcqa_jax.batch import WORD_CHARACTERS, Inputs, Words
from rcqa_jax.config import settings
from rcqa_jax.inference.onnx.graph import Graph, UnsupportedError, Value
from rcqa_jax.inference.onnx.primitives import translate
from rcqa_jax.model.network import Network, Params, forward
from rcqa_jax.ops import paths
from rcqa_jax.storage.export import WEIGHTS, weight_offsets
from rcqa_jax.storage.trained import Trained

OPSET, IR_VERSION = 18, 9

log = logging.getLogger(__name__)


def with_graph(trained: Trained) -> Trained:
    """A network that cannot be converted stays as it is, and answers through JAX."""
    try:
        return dataclasses.replace(trained, graph=convert(trained).SerializeToString())
    except UnsupportedError as error:
        log.info("The export will answer through JAX, since there is no ONNX for %s.", error)
        return dataclasses.replace(trained, graph=None)


def convert(trained: Trained) -> onnx.ModelProto:
    """The model holds no weights. It points into the export's file of them."""
    config = trained.config.model
    if config.outside_blocks or config.recursive_gated or config.recursive_self_matching or config.dtype != "float32":
        raise UnsupportedError("blocks of your own, recursive attention or bfloat16")
    network, specs = Network(config, trained.vocabulary.alphabet_size), _input_specs(trained)

    def one_row(params: Params, given: Mapping[str, Any]) -> dict[str, Any]:
        count = given["lower"].shape[0]
        words = Words(jnp.arange(count), given["characters"], given["lower"], given["lemma"])
        inputs = Inputs(words, given["context"][None], None, given["question"][None], None, np.zeros(1, np.int32))
        if config.encoder:
            inputs = inputs._replace(features=(given["context_features"][None], given["question_features"][None]))
        spans = forward(network, params, (given["vectors"], jnp.ones(count)), inputs)
        return {name: output[0] for name, output in spans._asdict().items() if output is not None}

    with paths.using(paths.ONNX):
        jaxpr, outputs = jax.make_jaxpr(one_row, return_shape=True)(trained.params, specs)
    graph = Graph()
    for name, spec in specs.items():
        graph.sizes.setdefault(str(spec.shape[0]), graph.node("Shape", name, end=1))
    weights = settings.flatten(jax.tree.map(lambda weight: weight, trained.params))  # in the order of the jaxpr
    given = {**weights, **dict(sorted(specs.items()))}
    results = translate(graph, jaxpr, [Value(name, x.shape, x.shape, x.dtype) for name, x in given.items()])
    for name, result in zip(outputs, results, strict=True):
        graph.nodes.append(helper.make_node("Identity", [graph.whole(result)], [name]))

    nodes, used = _needed(graph.nodes, set(outputs))
    offsets = weight_offsets(trained.params)
    initializers = [*graph.initializers, *(_stored(name, weight, offsets[name]) for name, weight in weights.items())]
    inputs = [_described(name, spec) for name, spec in specs.items() if name in used]
    results_described = [_described(name, spec) for name, spec in outputs.items()]
    body = helper.make_graph(nodes, "network", inputs, results_described, [x for x in initializers if x.name in used])
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)


def _input_specs(trained: Trained) -> dict[str, jax.ShapeDtypeStruct]:
    """As `Inputs` has them, without the batch's axis, and with each word's vector in place of its row."""
    words, context, question = jax.export.symbolic_shape("words, context, question", constraints=["context >= 2"])
    shapes: dict[str, Any] = {
        "vectors": ((words, trained.vocabulary.vectors.table.shape[1]), np.float32),
        "characters": ((words, WORD_CHARACTERS), np.int32),
        "lower": ((words,), np.int32),
        "lemma": ((words,), np.int32),
        "context": ((context,), np.int32),
        "question": ((question,), np.int32),
    }
    if size := trained.config.model.encoder_size:
        shapes |= {"context_features": ((context, size), np.int8), "question_features": ((question, size), np.int8)}
    return {name: jax.ShapeDtypeStruct(*spec) for name, spec in shapes.items()}


def _needed(nodes: list[onnx.NodeProto], used: set[str]) -> tuple[list[onnx.NodeProto], set[str]]:
    kept = []
    for node in reversed(nodes):
        if node.output[0] in used:
            kept.append(node)
            inner = [each for attribute in node.attribute for each in attribute.g.node]
            used.update(name for each in (node, *inner) for name in each.input)
    return kept[::-1], used


def _described(name: str, spec: jax.ShapeDtypeStruct) -> onnx.ValueInfoProto:
    shape = [size if isinstance(size, int) else str(size) for size in spec.shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(spec.dtype), shape)


def _stored(name: str, weight: np.ndarray, offset: int) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, dims=weight.shape, data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": WEIGHTS, "offset": offset, "length": weight.nbytes}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor
