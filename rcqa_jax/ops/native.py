"""Calls the C++ kernels through `jax.ffi`, and pairs each with its backward kernel."""

import ctypes
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import custom_vjp_primal_tree_values
from jaxtyping import Array

from rcqa_jax.ops import libraries, paths

Shape = tuple[int, ...]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Kernel:
    """A pair of kernels, with the options of one use. It checks its operands' types and shapes when it runs."""

    name: str
    path: str
    options: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, name: str, **options: int) -> "Kernel":
        return cls(name, paths.current(), tuple(options.items()))

    def forward(self, inputs: Any, outputs: Sequence[Shape], keep: bool = False) -> Sequence[Array]:
        """`keep` asks for the tapes, which hold what the backward kernel needs. Without it they have no rows."""
        return self._call("forward", inputs, outputs, keep=keep)

    def backward(self, inputs: Any, like: Any) -> Any:
        """Gradients in the structure and the shapes of `like`."""
        leaves, structure = jax.tree.flatten(like)
        return jax.tree.unflatten(structure, self._call("backward", inputs, [leaf.shape for leaf in leaves]))

    def _call(self, direction: str, inputs: Any, outputs: Sequence[Shape], **more: int) -> Sequence[Array]:
        results = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in outputs]
        call = jax.ffi.ffi_call(_target(self.path, f"rcqa_{self.name}_{direction}"), results, vmap_method="sequential")
        options = {name: np.int64(value) for name, value in (*self.options, *more.items())}
        return call(*jax.tree.leaves(inputs), **options)


@functools.cache
def _target(path: str, symbol: str) -> str:
    library = ctypes.CDLL(str(libraries.usable()[path]))
    jax.ffi.register_ffi_target(f"{symbol}_{path}", jax.ffi.pycapsule(library[symbol]), platform="cpu")
    return f"{symbol}_{path}"


def with_frozen_parts(forward: Callable[..., tuple[Array, Any]], backward: Callable[..., tuple[Any, Any]]) -> Any:
    """A differentiable `op(kernel, mask, parts, weights)` that spends nothing on the gradients of frozen parts.

    `forward(kernel, inputs, keep)` gives the result and what to keep. `backward(kernel, inputs, kept, cotangent, like)`
    gives the gradients of the parts and the weights, where a frozen part is like an array with no columns.
    """

    @jax.custom_vjp
    def op(kernel: Kernel, *inputs: Any) -> Array:
        return forward(kernel, inputs, False)[0]

    def op_forward(kernel: Kernel, *primals: Any) -> tuple[Array, Any]:
        inputs = custom_vjp_primal_tree_values(primals)
        result, kept = forward(kernel, inputs, True)
        return result, (kernel, inputs, kept, [part.value if part.perturbed else None for part in primals[1]])

    def op_backward(saved: Any, cotangent: Array) -> tuple:
        kernel, inputs, kept, live = saved
        frozen = jax.ShapeDtypeStruct((*inputs[1][0].shape[:-1], 0), jnp.float32)
        like = [frozen if part is None else part for part in live], inputs[2]
        d_parts, d_weights = backward(kernel, inputs, kept, cotangent, like)
        return None, None, [None if part is None else d for part, d in zip(live, d_parts, strict=True)], d_weights

    op.defvjp(op_forward, op_backward, symbolic_zeros=True)
    return op
