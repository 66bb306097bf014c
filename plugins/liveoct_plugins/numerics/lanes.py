"""Sixteen float32 side by side, for loops that the compiler would otherwise turn into gathers, or leave scalar.

LLVM splits them into whatever vectors the processor has. Arrays must be contiguous float32, indices
are flat, and nothing is bounds-checked.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


_lanes = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any = _VECTOR) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())


def _zeros(_: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, None)


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, types.intp), generate


def _store(_: Any, array: Any, index: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, values), generate


def _add(_: Any, a: Any, b: Any) -> Any:
    return _lanes(a, b), lambda context, builder, signature, arguments: builder.fadd(*arguments)


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32"), arguments
        )

    return _lanes(a, b, c), generate


def _store_products(_: Any, array: Any, index: Any, values: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, first, second = arguments[2:]
        order = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
        mask = ir.Constant(ir.VectorType(ir.IntType(32), 2 * LANES), order)
        pairs = builder.shuffle_vector(builder.fmul(values, first), builder.fmul(values, second), mask)
        builder.store(pairs, _address(context, builder, signature, arguments, pairs.type), align=4)

    return types.void(array, types.intp, values, first, second), generate


zeros = intrinsic(_zeros)
load = intrinsic(_load)
"""load(array, i) is array.flat[i : i + 16]."""
store = intrinsic(_store)
"""store(array, i, x) writes x there."""
add = intrinsic(_add)
multiply_add = intrinsic(_multiply_add)
"""multiply_add(a, b, c) is a * b + c."""
store_products = intrinsic(_store_products)
"""store_products(array, i, x, re, im) writes the 16 complex numbers x * (re + i im) from array.flat[i] on."""
