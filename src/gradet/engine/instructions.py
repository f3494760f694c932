"""Vector operations that x86 does in one instruction, which LLVM does not reliably find by itself.

Each has a portable form for other CPUs, with exactly the same results.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gradet.engine.lanes import constants, spread


def _features(context: Any) -> list[str]:
    return context.codegen().magic_tuple()[2].split(",")


@intrinsic
def has_wide_vectors(typing: Any) -> Any:
    """Whether there is AVX-512 with its byte products. It is a constant, so the branch not taken costs nothing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512vnni" in _features(context))

    return types.boolean(), emit


def _call_on_bytes(builder: Any, name: str, result: Any, *args: Any) -> Any:
    given = ir.VectorType(ir.IntType(8), result.count * result.element.width // 8)
    kind = ir.FunctionType(result, [given] * len(args))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.{name}")
    return builder.call(function, [builder.bitcast(arg, given) for arg in args])


@intrinsic
def pick_four(typing: Any, memory: Any, places: Any) -> Any:
    """Four int32 from the sixteen bytes at a pointer. Each lane of `places` lists four successive bytes of those."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte, word, picked = ir.IntType(8), ir.IntType(32), args[1]
        if "+ssse3" in _features(context):
            table = builder.load(builder.bitcast(args[0], picked.type.as_pointer()), align=1)
            return builder.bitcast(
                _call_on_bytes(builder, "ssse3.pshuf.b.128", ir.VectorType(byte, 16), table, picked), picked.type
            )
        for lane in map(word, range(4)):
            first = builder.and_(builder.extract_element(args[1], lane), word(0xFF))
            address = builder.gep(builder.bitcast(args[0], byte.as_pointer()), [first])
            value = builder.load(builder.bitcast(address, word.as_pointer()), align=1)
            picked = builder.insert_element(picked, value, lane)
        return picked

    return places(memory, places), emit


def _in_pieces(builder: Any, lanes: int, operation: Callable[..., Any], *vectors: Any) -> Any:
    """An instruction that takes so many lanes, on longer vectors."""
    starts = range(0, vectors[0].type.count, lanes)
    parts = [
        operation(*(builder.shuffle_vector(v, v, constants(range(i, i + lanes))) for v in vectors)) for i in starts
    ]
    while len(parts) > 1:
        order = constants(range(2 * parts[0].type.count))
        parts = [builder.shuffle_vector(*parts[i : i + 2], order) for i in range(0, len(parts), 2)]
    return parts[0]


def _summed_products(builder: Any, a: Any, b: Any, each: int) -> Any:
    """Of the `each` signed numbers in an int32. For two, LLVM knows this pattern as one instruction."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), each * a.type.count) for bits in (32 // each, 32))
    both = builder.mul(*(builder.sext(builder.bitcast(factor, narrow), wide) for factor in (a, b)))
    return reduce(
        builder.add, (builder.shuffle_vector(both, both, constants(range(i, wide.count, each))) for i in range(each))
    )


def _byte_products(builder: Any, a: Any, b: Any, features: list[str]) -> Any:
    for feature, name, count in (("+avx512bw", "avx512.pmaddubs.w.512", 16), ("+avx2", "avx2.pmadd.ub.sw", 8)):
        if feature in features:
            words = ir.VectorType(ir.IntType(16), 2 * count)
            return _in_pieces(builder, count, partial(_call_on_bytes, builder, name, words), b, a)
    words = ir.VectorType(ir.IntType(16), 2 * a.type.count)
    a, b, eight = builder.bitcast(a, words), builder.bitcast(b, words), ir.Constant(words, [8] * words.count)
    low = builder.mul(builder.ashr(builder.shl(a, eight), eight), builder.lshr(builder.shl(b, eight), eight))
    return builder.add(low, builder.mul(builder.ashr(a, eight), builder.lshr(b, eight)))


def _add_byte_quads(builder: Any, sums: Any, a: Any, b: Any) -> Any:
    kind = ir.FunctionType(sums.type, [sums.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
    return builder.call(function, [sums, b, a])


@intrinsic
def multiply_add(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """sums + a × b, where each int32 of a and b holds several short numbers, and neighbouring products add up.

    For int32 sums those are int16, which gives twice the multiplies of float32. Bytes double them again: they are meant
    if `a` is uint32, or if the sums are int16. Those are signed in a, lie in 0..127 in b, and no sum may overflow.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors, features = (args[1], spread(context, builder, args[2], b, a)), _features(context)
        if sums.dtype == types.int16:
            return builder.add(args[0], _byte_products(builder, *factors, features))
        if a.dtype == types.uint32 and "+avx512vnni" in features:
            return _in_pieces(builder, 16, partial(_add_byte_quads, builder), args[0], *factors)
        products = partial(_summed_products, builder, each=4 if a.dtype == types.uint32 else 2)
        return builder.add(args[0], _in_pieces(builder, 16, products, *factors))

    return sums(sums, a, b), emit
