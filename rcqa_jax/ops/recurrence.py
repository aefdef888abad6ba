"""An RNN layer over padded sequences."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from rcqa_jax.ops import cells, native, paths
from rcqa_jax.ops.arrays import Features, Mask, Parts, Vectors, product
from rcqa_jax.ops.cells import LSTM, Cell, State
from rcqa_jax.ops.onnx_operator import onnx_operator

# On a GPU a step is too small to hide the cost of going round the loop.
GPU_UNROLL = 4


def recurrence(x: Parts, mask: Mask, forward: Cell, backward: Cell | None = None) -> Features:
    """The outputs of `forward`, then those of `backward`, which has the same shapes and reads from the end."""
    passes = [forward] if backward is None else [forward, backward]
    dtype = jnp.result_type(*x, forward.candidate.input)
    x = [part.astype(dtype) for part in x]
    if paths.is_native(*x):
        options = {"lstm": isinstance(forward, LSTM), "parts": len(x), "directions": len(passes)}
        return _native(native.Kernel.of("recurrence", **options), mask, x, passes)
    if paths.current() == paths.GPU:
        return _stacked(x, mask, passes)
    if paths.current() == paths.ONNX:
        return _onnx(jnp.concatenate(x, axis=-1), mask, passes)
    return jnp.concatenate([_scan(x, mask, cell, reverse=index > 0) for index, cell in enumerate(passes)], axis=-1)


def _scan(x: Parts, mask: Mask, cell: Cell, reverse: bool) -> Features:
    """The definition."""

    def step(state: State, inputs: tuple[Parts, Array]) -> tuple[State, Vectors]:
        x_t, real = inputs
        state = cells.clear_padding(cells.step(cell, state, x_t), real)
        return state, state[0]

    inputs = [part.swapaxes(0, 1) for part in x], mask.T.astype(x[0].dtype)
    return lax.scan(step, cells.initial_state(cell, len(mask)), inputs, reverse=reverse)[1].swapaxes(0, 1)


def _stacked(x: Parts, mask: Mask, passes: Sequence[Cell]) -> Features:
    """One product for all inputs beforehand, then one scan for both directions, with one product a step."""

    def joined(cell: Cell, name: str) -> Array:
        return jnp.concatenate([getattr(gate, name) for gate in cell.gates], axis=-1)

    def in_reading_order(each: Sequence[Array]) -> list[Array]:
        return [sequence[::-1] if index else sequence for index, sequence in enumerate(each)]

    def one_direction(cell: Cell, from_input: Array, real: Array) -> Array:
        matrix, count = joined(cell, "state"), len(cell.gates)

        def step(state: State, inputs: tuple[Array, Array]) -> tuple[State, Vectors]:
            terms = (jnp.split(each, count, axis=-1) for each in (inputs[0], state[0] @ matrix))
            state = cells.clear_padding(cell.combine(state, *terms), inputs[1])
            return state, state[0]

        return lax.scan(step, cells.initial_state(cell, len(mask)), (from_input, real), unroll=GPU_UNROLL)[1]

    matrix, bias = (jnp.concatenate([joined(cell, name) for cell in passes], axis=-1) for name in ("input", "bias"))
    from_input = jnp.split((product(x, matrix) + bias).swapaxes(0, 1), len(passes), axis=-1)
    outputs = jax.vmap(one_direction)(
        jax.tree.map(lambda *weights: jnp.stack(weights), *passes),
        jnp.stack(in_reading_order(from_input)),
        jnp.stack(in_reading_order([mask.T.astype(bias.dtype)] * len(passes))),
    )
    return jnp.concatenate(in_reading_order(list(outputs)), axis=-1).swapaxes(0, 1)


def _onnx(x: Features, mask: Mask, passes: Sequence[Cell]) -> Features:
    """ONNX orders the gates its own way, and has a second bias for the state's terms."""
    is_lstm, size = isinstance(passes[0], LSTM), cells.size(passes[0])
    order = ("write", "read", "forget", "candidate") if is_lstm else ("update", "reset", "candidate")

    def stacked(name: str) -> Array:
        return jnp.stack([jnp.concatenate([getattr(getattr(c, gate), name).T for gate in order]) for c in passes])

    last_bias = jnp.stack([getattr(cell, "state_bias", jnp.zeros(size)) for cell in passes])
    biases = jnp.concatenate([stacked("bias"), jnp.zeros((len(passes), (len(order) - 1) * size)), last_bias], axis=1)
    outputs = onnx_operator(
        "LSTM" if is_lstm else "GRU",
        [x.swapaxes(0, 1), stacked("input"), stacked("state"), biases, mask.sum(axis=1)],
        shape=(x.shape[1], len(passes), x.shape[0], size),
        hidden_size=size,
        direction="bidirectional" if len(passes) > 1 else "forward",
        **({} if is_lstm else {"linear_before_reset": 1}),
    )
    return outputs.transpose(2, 0, 1, 3).reshape(*mask.shape, -1)


def _native_forward(kernel: native.Kernel, inputs: Any, keep: bool) -> tuple[Features, Any]:
    mask, _, passes = inputs
    tapes = [(mask.size * keep, cells.tape_width(cell)) for cell in passes]
    results = kernel.forward(inputs, [(*mask.shape, sum(map(cells.size, passes))), *tapes], keep)
    return results[0], results


def _native_backward(kernel: native.Kernel, inputs: Any, kept: Any, cotangent: Features, like: Any) -> Any:
    outputs, *tapes = kept
    return kernel.backward((inputs, outputs, cotangent, tapes), like)


_native = native.with_frozen_parts(_native_forward, _native_backward)
