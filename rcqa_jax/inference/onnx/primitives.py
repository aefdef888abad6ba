"""Translates a jaxpr to ONNX, one primitive at a time. It knows those that the network's own layers use."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.extend import core
from onnx import TensorProto, helper

from rcqa_jax.inference.onnx.graph import Graph, Shape, UnsupportedError, Value

_ELEMENTWISE = {
    **{name: name.capitalize() for name in ("abs", "add", "and", "cos", "div", "exp", "log", "max", "min", "mul")},
    **{name: name.capitalize() for name in ("neg", "not", "or", "pow", "sign", "sin", "sqrt", "sub", "tanh")},
    **{"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"},
    "logistic": "Sigmoid",
}
_COMPOSED: dict[str, Callable[..., str]] = {
    "ne": lambda g, x, y: g.node("Not", g.node("Equal", x, y)),
    "rsqrt": lambda g, x: g.node("Reciprocal", g.node("Sqrt", x)),
    "square": lambda g, x: g.node("Mul", x, x),
    "log1p": lambda g, x: g.node("Log", g.node("Add", x, Value.of(np.float32(1)))),
    "is_finite": lambda g, x: g.node("Less", g.node("Abs", x), Value.of(np.float32(np.inf))),
    "select_n": lambda g, which, no, yes: g.node("Where", which, yes, no),
}
# The operand that changes nothing. A mask without padding is such a one, so masking costs nothing.
_NEUTRAL = {"add": 0, "mul": 1, "and": True, "or": False, "max": -math.inf}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_or": "ReduceMax"}
_CALLS = ("jit", "pjit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat", "remat2")
_REARRANGING = ("reshape", "squeeze", "transpose", "slice", "gather", "dynamic_slice")


def translate(graph: Graph, closed: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*map(Value.of, constants), *arguments], strict=True))

    def value(atom: Any) -> Value:
        is_literal = isinstance(atom, core.Literal)
        return Value.of(np.asarray(atom.val, atom.aval.dtype)) if is_literal else values[atom]

    for equation in jaxpr.eqns:
        inputs, name, options = list(map(value, equation.invars)), equation.primitive.name, equation.params
        if name in _CALLS:
            results = translate(graph, options.get("jaxpr") or options["call_jaxpr"], inputs)
        elif name == "split":
            results = _split(graph, inputs[0], options["axis"], options["sizes"])
        elif name == "unstack":
            parts = _split(graph, inputs[0], options["axis"], [1] * len(equation.outvars))
            results = [_reshaped(graph, part, equation.outvars[0].aval.shape) for part in parts]
        else:
            results = [_one(graph, equation, inputs)]
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(value, jaxpr.outvars))


def _one(graph: Graph, equation: Any, inputs: list[Value]) -> Value:
    name, options, result = equation.primitive.name, equation.params, equation.outvars[0].aval
    shape, dtype = result.shape, result.dtype
    if name in ("stop_gradient", "copy"):
        return inputs[0]
    if name in _ELEMENTWISE or name in _COMPOSED or name == "convert_element_type":
        return _elementwise(graph, equation, inputs)
    if name == "broadcast_in_dim":
        sizes = dict(zip(options["broadcast_dimensions"], inputs[0].stored, strict=True))
        return _restored(graph, inputs[0], shape, tuple(sizes.get(axis, 1) for axis in range(len(shape))))
    if name in _REARRANGING and inputs[0].uniform is not None:
        return _restored(graph, inputs[0], shape, (1,) * len(shape))
    if name in ("reshape", "squeeze") and not options.get("dimensions" if name == "reshape" else ""):
        return _reshaped(graph, inputs[0], shape)
    if name == "iota":
        stored = tuple(size if axis == options["dimension"] else 1 for axis, size in enumerate(shape))
        count = graph.node("Squeeze", graph.ints([length := shape[options["dimension"]]]))
        steps = graph.cast(graph.node("Range", Value.of(np.int64(0)), count, Value.of(np.int64(1))), dtype)
        return Value(graph.reshape(steps, (length,), stored), shape, stored, dtype)
    if name in _REDUCTIONS:
        return Value(_reduced(graph, _REDUCTIONS[name], inputs[0], options["axes"]), shape, shape, dtype)
    if name not in _WHOLE:
        raise UnsupportedError(name)
    return Value(_WHOLE[name](graph, result, *inputs, **options), shape, shape, dtype)


def _elementwise(graph: Graph, equation: Any, inputs: list[Value]) -> Value:
    name, result = equation.primitive.name, equation.outvars[0].aval
    inputs = [each if each.shape else _restored(graph, each, result.shape, (1,) * result.ndim) for each in inputs]
    stored = tuple(next((n for n in sizes if n != 1), 1) for sizes in zip(*(x.stored for x in inputs), strict=True))
    if all(isinstance(each.source, np.ndarray) for each in inputs):
        constants = (np.broadcast_to(each.source, stored) for each in inputs)
        return Value.of(equation.primitive.bind(*constants, **equation.params), result.shape)
    kept = None
    if name == "select_n" and inputs[0].uniform is not None:
        kept = inputs[1 + int(inputs[0].uniform)]
    elif name in _NEUTRAL:
        kept = next((x for x, other in (inputs, inputs[::-1]) if other.uniform == _NEUTRAL[name]), None)
    elif name == "convert_element_type" and inputs[0].dtype == result.dtype:
        kept = inputs[0]
    if kept:
        return Value(kept.source, result.shape, kept.stored, kept.dtype)
    if name == "convert_element_type":
        return Value(graph.cast(inputs[0], result.dtype), result.shape, stored, result.dtype)
    made = graph.node(_ELEMENTWISE[name], *inputs) if name in _ELEMENTWISE else _COMPOSED[name](graph, *inputs)
    return Value(made, result.shape, stored, result.dtype)


def _restored(graph: Graph, x: Value, shape: Shape, stored: Shape) -> Value:
    """The same stored elements, standing for another shape."""
    source = x.source.reshape(stored) if isinstance(x.source, np.ndarray) else graph.reshape(x.source, x.stored, stored)
    return Value(source, shape, stored, x.dtype)


def _reshaped(graph: Graph, x: Value, shape: Shape) -> Value:
    whole = x if x.stored == x.shape else Value(graph.whole(x), x.shape, x.shape, x.dtype)
    return _restored(graph, whole, shape, shape)


def _reduced(graph: Graph, operator: str, x: Value, axes: Sequence[int]) -> str:
    if x.dtype == bool:  # ONNX Runtime reduces floats the fastest.
        return graph.cast(
            graph.node(operator, graph.cast(graph.whole(x), np.float32), graph.ints(axes), keepdims=0), bool
        )
    return graph.node(operator, graph.whole(x), graph.ints(axes), keepdims=0, noop_with_empty_axes=1)


def _split(graph: Graph, x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    parts, start = [], 0
    for size in map(int, sizes):
        shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
        ranges = map(graph.ints, ([start], [start + size], [axis]))
        parts.append(
            x if shape == x.shape else Value(graph.node("Slice", graph.whole(x), *ranges), shape, shape, x.dtype)
        )
        start += size
    return parts


def _slice(graph: Graph, _: Any, x: Value, start_indices: Shape, limit_indices: Shape, strides: Any) -> str:
    ranges = start_indices, limit_indices, range(len(x.shape)), strides or [1] * len(x.shape)
    return graph.node("Slice", graph.whole(x), *(graph.ints(list(each)) for each in ranges))


def _dynamic_slice(graph: Graph, result: Any, x: Value, *starts: Value, slice_sizes: Shape) -> str:
    first = graph.node("Concat", *(graph.reshape(graph.cast(each, np.int64), (), (1,)) for each in starts), axis=0)
    return graph.node("Slice", graph.whole(x), first, graph.node("Add", first, graph.ints(slice_sizes)))


def _gather(
    graph: Graph, result: Any, x: Value, at: Value, dimension_numbers: Any, slice_sizes: Shape, **_: Any
) -> str:
    """Either one slice, or whole rows by their leading indices. The network's indices are always in range."""
    axes, table = tuple(dimension_numbers.start_index_map), graph.whole(x)
    indices = graph.cast(graph.whole(at), np.int64)
    if len(at.shape) == 1:
        ends = graph.node("Add", indices, graph.ints([slice_sizes[axis] for axis in axes]))
        return graph.reshape(graph.node("Slice", table, indices, ends, graph.ints(axes)), slice_sizes, result.shape)
    rows = x.shape[len(axes) :]
    if axes != tuple(range(len(axes))) or result.shape != (*at.shape[:-1], *rows):
        raise UnsupportedError("a gather of parts of rows")
    if len(axes) > 1:
        return graph.node("GatherND", table, indices)
    return graph.node("Gather", table, graph.reshape(indices, at.shape, at.shape[:-1]))


def _dot_general(graph: Graph, result: Any, x: Value, y: Value, dimension_numbers: Any, **_: Any) -> str:
    def as_matrices(side: Value, summed: Sequence[int], batch: Sequence[int], sums_rows: bool) -> tuple[str, Shape]:
        free = [axis for axis in range(len(side.shape)) if axis not in (*summed, *batch)]
        rows, columns = (summed, free) if sums_rows else (free, summed)
        order = [*batch, *rows, *columns]
        groups = [[axis] for axis in batch if side.shape[axis] != 1] + [list(rows), list(columns)]
        shape = tuple(math.prod(side.shape[axis] for axis in group) for group in groups)
        typed = graph.whole(side) if side.dtype == result.dtype else graph.cast(graph.whole(side), result.dtype)
        moved = graph.transpose(typed, side.shape, order)
        return graph.reshape(moved, tuple(side.shape[axis] for axis in order), shape), shape

    (left, rows), (right, columns) = map(as_matrices, (x, y), *dimension_numbers, (False, True))
    return graph.reshape(graph.node("MatMul", left, right), (*rows[:-1], columns[-1]), result.shape)


def _pad(graph: Graph, _: Any, x: Value, filler: Value, padding_config: Any) -> str:
    before, after, between = zip(*padding_config, strict=True)
    if any(between):
        raise UnsupportedError("padding between elements")
    return graph.node("Pad", graph.whole(x), graph.ints([*before, *after]), filler)


def _stack(graph: Graph, result: Any, *parts: Value, axis: int) -> str:
    shape = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
    return graph.node("Concat", *(_reshaped(graph, part, shape) for part in parts), axis=axis)


def _onnx_operator(graph: Graph, _: Any, *inputs: Value, name: str, attributes: Any, **__: Any) -> str:
    if name == "AdditiveScores":
        return _additive_scores(graph, *map(graph.whole, inputs))
    return graph.node(name, *map(graph.whole, inputs), **dict(attributes))


def _additive_scores(graph: Graph, queries: str, keys: str, v: str) -> str:
    """A query at a time, so that the time x time x size tensor is never held."""
    body, query = Graph(graph.names), next(graph.names)
    scores = body.node("MatMul", body.node("Tanh", body.node("Add", query, keys)), v)
    given, made = ([helper.make_tensor_value_info(each, TensorProto.FLOAT, None)] for each in (query, scores))
    return graph.node("Scan", queries, body=helper.make_graph(body.nodes, scores, given, made), num_scan_inputs=1)


# Each takes the graph, the result's type, the operands and the primitive's options, and gives a whole tensor.
_WHOLE: dict[str, Callable[..., str]] = {
    "concatenate": lambda g, _, *parts, dimension: g.node("Concat", *map(g.whole, parts), axis=dimension),
    "dim_as_value": lambda g, result, dim: g.cast(g.node("Squeeze", g.ints([dim])), result.dtype),
    "dot_general": _dot_general,
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "integer_pow": lambda g, _, x, y: functools.reduce(functools.partial(g.node, "Mul"), [g.whole(x)] * y),
    "onnx_operator": _onnx_operator,
    "pad": _pad,
    "slice": _slice,
    "stack": _stack,
    "transpose": lambda g, _, x, permutation: g.transpose(g.whole(x), x.shape, permutation),
}
