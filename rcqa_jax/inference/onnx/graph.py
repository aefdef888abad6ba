"""An ONNX graph under construction, whose values are broadcast only when an operator needs them whole."""

import ast
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Each size is an int, or one of JAX's symbolic expressions.
Shape = tuple[Any, ...]


class UnsupportedError(Exception):
    """The network does something that has no translation."""


@dataclasses.dataclass(frozen=True)
class Value:
    """A tensor's name, or a constant. `stored` has 1 on the axes of `shape` along which it only repeats."""

    source: str | np.ndarray
    shape: Shape
    stored: Shape
    dtype: np.dtype

    @classmethod
    def of(cls, constant: Any, shape: Shape | None = None) -> "Value":
        constant = np.asarray(constant)
        return cls(constant, constant.shape if shape is None else shape, constant.shape, constant.dtype)

    @property
    def uniform(self) -> Any:
        """The one number that it holds everywhere, or None."""
        return self.source.item() if isinstance(self.source, np.ndarray) and self.source.size == 1 else None


class Graph:
    def __init__(self, names: Iterator[str] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.names = names or (f"t{number}" for number in itertools.count())
        # Each symbolic size, as a tensor of one element.
        self.sizes: dict[str, str] = {}
        self._made: dict[object, str] = {}
        self._unshaped: dict[str, tuple[str, Shape]] = {}

    def node(self, operator: str, *inputs: str | Value, **attributes: Any) -> str:
        """The same operator on the same inputs is added once."""
        names = [self.name(each) for each in inputs]
        if (key := (operator, *names, repr(attributes))) not in self._made:
            self._made[key] = next(self.names)
            self.nodes.append(helper.make_node(operator, names, [self._made[key]], **attributes))
        return self._made[key]

    def name(self, value: str | Value) -> str:
        """Of the value as it is stored."""
        source = value if isinstance(value, str) else value.source
        if isinstance(source, str):
            return source
        if (key := (source.dtype, source.shape, source.tobytes())) not in self._made:
            self._made[key] = next(self.names)
            self.initializers.append(numpy_helper.from_array(source, self._made[key]))
        return self._made[key]

    def whole(self, value: Value) -> str:
        return self.name(value) if value.stored == value.shape else self.node("Expand", value, self.ints(value.shape))

    def ints(self, sizes: Sequence[Any]) -> str:
        if all(isinstance(size, int | np.integer) for size in sizes):
            return self.name(Value.of(np.array(sizes, np.int64)))
        parts = [self._size(ast.parse(str(size).replace("^", "**"), mode="eval").body) for size in sizes]
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=0)

    def reshape(self, name: str, old: Shape, new: Shape) -> str:
        name, old = self._unshaped.get(name, (name, old))  # Of several in a row, only the last is needed.
        if tuple(old) == tuple(new):
            return name
        is_one_unknown = sum(not isinstance(size, int) for size in new) == 1
        sizes = [-1 if is_one_unknown and not isinstance(size, int) else size for size in new]
        self._unshaped[made := self.node("Reshape", name, self.ints(sizes))] = name, old
        return made

    def transpose(self, name: str, shape: Shape, order: Sequence[int]) -> str:
        moved = [axis for axis in order if shape[axis] != 1]
        if moved == sorted(moved):
            return self.reshape(name, shape, tuple(shape[axis] for axis in order))
        return self.node("Transpose", name, perm=list(order))

    def cast(self, name: str | Value, dtype: Any) -> str:
        return self.node("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _size(self, expression: ast.expr) -> str:
        match expression:
            case ast.Constant(int(number)):
                return self.ints([number])
            case ast.Name(name):
                return self.sizes[name]
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))):
                return functools.reduce(functools.partial(self.node, "Mul"), [self._size(left)] * power)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as operator, right):
                return self.node(type(operator).__name__[:3], self._size(left), self._size(right))
        raise UnsupportedError(f"the size {ast.unparse(expression)}")
