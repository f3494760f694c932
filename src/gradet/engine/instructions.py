"""Vector operations that x86 does in one instruction, which LLVM does not reliably find by itself.

Each has a portable form for other CPUs, with exactly the same results.
"""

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
    """Whether a register holds 64 bytes. It is a constant, so the branch not taken costs nothing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.boolean, "+avx512bw" in _features(context))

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


def _word_products(builder: Any, a: Any, b: Any) -> Any:
    """LLVM knows this pattern as one instruction."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * a.type.count) for bits in (16, 32))
    both = builder.mul(*(builder.sext(builder.bitcast(factor, narrow), wide) for factor in (a, b)))
    return builder.add(*(builder.shuffle_vector(both, both, constants(range(i, wide.count, 2))) for i in (0, 1)))


def _byte_products(builder: Any, a: Any, b: Any, features: list[str]) -> Any:
    for feature, name, count in (("+avx512bw", "avx512.pmaddubs.w.512", 16), ("+avx2", "avx2.pmadd.ub.sw", 8)):
        if feature in features:
            words, parts = ir.VectorType(ir.IntType(16), 2 * count), []
            for start in range(0, 16, count):
                some = (builder.shuffle_vector(v, v, constants(range(start, start + count))) for v in (b, a))
                parts.append(_call_on_bytes(builder, name, words, *some))
            return builder.shuffle_vector(parts[0], parts[-1], constants(range(32)))
    words = ir.VectorType(ir.IntType(16), 32)
    a, b, eight = builder.bitcast(a, words), builder.bitcast(b, words), ir.Constant(words, [8] * 32)
    low = builder.mul(builder.ashr(builder.shl(a, eight), eight), builder.lshr(builder.shl(b, eight), eight))
    return builder.add(low, builder.mul(builder.ashr(a, eight), builder.lshr(b, eight)))


@intrinsic
def multiply_add(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """sums + a × b, where each int32 of a and b holds several short numbers, and neighbouring products add up.

    For int32 sums those are int16, which gives twice the multiplies of float32. For 32 sums of int16 they are bytes,
    which doubles them again. Those are signed in a, lie in 0..127 in b, and no sum may overflow.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = args[1], spread(context, builder, args[2], b, a)
        if sums.dtype == types.int32:
            return builder.add(args[0], _word_products(builder, *factors))
        return builder.add(args[0], _byte_products(builder, *factors, _features(context)))

    return sums(sums, a, b), emit
