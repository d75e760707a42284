"""Vectors of doubles for kernels, mapped straight to LLVM's vector type.

The compiler's own vectoriser keeps no running values in registers across nested loops, uses
half of an AVX-512 register, and cannot vectorise `exp` or `log`. Each operation here has a
NumPy body, which defines it and runs under `NUMBA_DISABLE_JIT=1`, and a lowering for kernels.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from latentia.core.tree import Array

type Lanes = Array

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Four wide or eight narrow running sums fill half of the processor's vector registers.
WIDE = 32 if "+avx512f" in _FEATURES else 8
NARROW = WIDE // 2
SHORT = 8  # for vectors across components, which are seldom many
EXP_CUTOFF = -600.0  # below this exp is 0, so that no later product is a slow subnormal


def wide(value: float) -> Lanes:
    return np.full(WIDE, value)


def narrow(value: float) -> Lanes:
    return np.full(NARROW, value)


def short(value: float) -> Lanes:
    return np.full(SHORT, value)


def load(array: Array, row: int, start: int) -> Lanes:
    return array[row, start : start + WIDE].copy()


def load_narrow(array: Array, row: int, start: int) -> Lanes:
    return array[row, start : start + NARROW].copy()


def load_short(array: Array, row: int, start: int) -> Lanes:
    return array[row, start : start + SHORT].copy()


def store(array: Array, row: int, start: int, lanes: Lanes) -> None:
    array[row, start : start + len(lanes)] = lanes


def total(lanes: Lanes) -> float:
    return float(lanes.sum())


def if_greater(left: Lanes, right: Lanes, then: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(left > right, then, otherwise)


def exp(lanes: Lanes) -> Lanes:
    """For values of at most 0."""
    return np.where(lanes > EXP_CUTOFF, np.exp(lanes), 0.0)


def log(lanes: Lanes) -> Lanes:
    """For positive, normal, finite values."""
    return np.log(lanes)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"float64x{width}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.DoubleType(), lanes.width))


class _Emitter:
    """Writes the instructions of one call on vectors of one width."""

    def __init__(self, context: Any, builder: Any, call: Any) -> None:
        self.context, self.builder, self.call = context, builder, call
        self.width = next(
            kind.width for kind in (call.return_type, *call.args) if isinstance(kind, _LanesType)
        )
        self.doubles = ir.VectorType(ir.DoubleType(), self.width)
        self.integers = ir.VectorType(ir.IntType(64), self.width)

    def lanes(self, value: Any) -> Any:
        """A vector as it is; a Python or a compiled scalar in every lane."""
        if isinstance(value, int | float):
            kind = self.integers if isinstance(value, int) else self.doubles
            return ir.Constant(kind, [value] * self.width)
        if isinstance(value.type, ir.VectorType):
            return value
        empty = ir.Constant(self.doubles, ir.Undefined)
        first = self.builder.insert_element(empty, value, ir.IntType(32)(0))
        return self._shuffle(first, [0] * self.width)

    def _shuffle(self, lanes: Any, picks: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks)
        return self.builder.shuffle_vector(lanes, lanes, mask)

    def arithmetic(self, left: Any, right: Any, name: str) -> Any:
        # Fusing is allowed but not reordering, on which exp's rounding trick depends.
        return getattr(self.builder, name)(self.lanes(left), self.lanes(right), flags=["contract"])

    def multiply_add(self, left: Any, right: Any, addend: Any) -> Any:
        return self.arithmetic(self.arithmetic(left, right, "fmul"), addend, "fadd")

    def polynomial(self, x: Any, coefficients: list[float]) -> Any:
        value: Any = coefficients[-1]
        for coefficient in reversed(coefficients[:-1]):
            value = self.multiply_add(value, x, coefficient)
        return value

    def _pointer(self, array: Any, row: Any, start: Any) -> Any:
        kind = self.call.args[0]
        view = self.context.make_array(kind)(self.context, self.builder, array)
        row, start = (
            self.context.cast(self.builder, index, given, types.intp)
            for index, given in zip((row, start), self.call.args[1:3], strict=True)
        )
        locate = partial(cgutils.get_item_pointer, self.context, self.builder, kind, view)
        if self.context.enable_boundscheck:
            locate([row, self.builder.add(start, start.type(self.width - 1))], boundscheck=True)
        return self.builder.bitcast(locate([row, start]), self.doubles.as_pointer())

    def load(self, array: Any, row: Any, start: Any) -> Any:
        return self.builder.load(self._pointer(array, row, start), align=8, typ=self.doubles)

    def store(self, array: Any, row: Any, start: Any, lanes: Any) -> Any:
        self.builder.store(lanes, self._pointer(array, row, start), align=8)
        return self.context.get_dummy_value()

    def total(self, lanes: Any) -> Any:
        while (half := lanes.type.count // 2) > 0:
            low, high = (self._shuffle(lanes, list(range(i, i + half))) for i in (0, half))
            lanes = self.arithmetic(low, high, "fadd")
        return self.builder.extract_element(lanes, ir.IntType(32)(0))

    def if_greater(self, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        greater = self.builder.fcmp_ordered(">", left, self.lanes(right))
        return self.builder.select(greater, then, self.lanes(otherwise))

    def exp(self, x: Any) -> Any:
        """2^n times a Taylor polynomial in the remainder, which is within ±log(2)/2."""
        build, rounder = self.builder, 1.5 * 2.0**52
        shifted = self.multiply_add(x, 1 / math.log(2), rounder)  # n, in the lowest bits
        n = self.arithmetic(shifted, rounder, "fsub")
        remainder = self.multiply_add(n, -_LOG_2_LOW, self.multiply_add(n, -_LOG_2_HIGH, x))
        value = self.polynomial(remainder, [1 / math.factorial(i) for i in range(13)])
        exponent = build.shl(build.bitcast(shifted, self.integers), self.lanes(52))
        bits = build.add(build.bitcast(value, self.integers), exponent)
        return self.if_greater(x, EXP_CUTOFF, build.bitcast(bits, self.doubles), 0.0)

    def log(self, x: Any) -> Any:
        """n log 2 + 2 artanh((m - 1) / (m + 1)), for x = 2^n m and m between √½ and √2."""
        build, root_half = self.builder, int(np.float64(math.sqrt(0.5)).view(np.int64))
        bits = build.bitcast(x, self.integers)
        n = build.ashr(build.sub(bits, self.lanes(root_half)), self.lanes(52))
        m = build.bitcast(build.sub(bits, build.shl(n, self.lanes(52))), self.doubles)
        s = self.arithmetic(
            self.arithmetic(m, 1.0, "fsub"), self.arithmetic(m, 1.0, "fadd"), "fdiv"
        )
        series = self.polynomial(self.arithmetic(s, s, "fmul"), [2 / i for i in range(1, 21, 2)])
        small_n = build.trunc(n, ir.VectorType(ir.IntType(32), self.width))  # AVX2 converts these
        fraction = self.arithmetic(s, series, "fmul")
        return self.multiply_add(build.sitofp(small_n, self.doubles), math.log(2), fraction)


_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # n × the first is exact


def _define(function: Any, emit: Callable[..., Any], *patterns: Any, result: Any = None) -> None:
    """Teach Numba `function` for each pattern of argument types.

    Without `result`, it returns the type of its first vector argument.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: tuple[Any, ...], _: object) -> Any:
            plain = [types.unliteral(argument) for argument in arguments]
            if any(
                len(p) == len(plain) and all(map(isinstance, plain, p, strict=True))
                for p in patterns
            ):
                if any(getattr(kind, "layout", "C") != "C" for kind in plain):
                    return None  # a vector is consecutive cells, so it would be read scrambled
                vectors = (kind for kind in plain if isinstance(kind, _LanesType))
                return signature(result or next(vectors), *plain)
            return None

    infer_global(function)(Template)
    for pattern in patterns:
        lower_builtin(function, *pattern)(
            lambda context, builder, call, values: emit(_Emitter(context, builder, call), *values)
        )


_PLACE = (types.Array, types.Integer, types.Integer)
_define(wide, _Emitter.lanes, (types.Float,), result=_LanesType(WIDE))
_define(narrow, _Emitter.lanes, (types.Float,), result=_LanesType(NARROW))
_define(short, _Emitter.lanes, (types.Float,), result=_LanesType(SHORT))
_define(load_short, _Emitter.load, _PLACE, result=_LanesType(SHORT))
_define(load, _Emitter.load, _PLACE, result=_LanesType(WIDE))
_define(load_narrow, _Emitter.load, _PLACE, result=_LanesType(NARROW))
_define(store, _Emitter.store, (*_PLACE, _LanesType), result=types.none)
_define(total, _Emitter.total, (_LanesType,), result=types.float64)
_define(if_greater, _Emitter.if_greater, (_LanesType,) * 4)
_define(exp, _Emitter.exp, (_LanesType,))
_define(log, _Emitter.log, (_LanesType,))
for _operator, _name in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}.items():
    _define(
        _operator,
        partial(_Emitter.arithmetic, name=_name),
        (_LanesType, _LanesType),
        (_LanesType, types.Float),
        (types.Float, _LanesType),
    )
