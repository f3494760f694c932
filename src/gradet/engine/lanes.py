"""Vectors and raw pointers for kernels.

It is all plain LLVM IR, so it compiles for AVX-512, AVX2, SSE2 and NEON alike. Vectors take + - * / & | ^ << >> ~,
with each other or with a number. Integer lanes wrap. Functions here can be called only from kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Lanes = Any  # a Vector value, in annotations
Pointer = Any


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def constants(values: Any) -> Any:
    """An IR vector of int32."""
    values = list(values)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), values)


def spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """The value as a vector: a number goes to every lane."""
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, constants([0] * vector.count))


def _instruction(dtype: Any, unsigned: Any, signed: Any, real: Any) -> Any:
    return real if isinstance(dtype, types.Float) else signed if dtype.signed else unsigned


def _define_operator(function: Callable[..., Any], *instructions: str | None) -> None:
    @type_callable(function)
    def typer(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            return a if isinstance(a, Vector) and (a == b or isinstance(b, types.Number)) else None

        return result

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        emit = getattr(builder, _instruction(vector.dtype, *instructions))
        return emit(args[0], spread(context, builder, args[1], other, vector))


for _plain, _in_place, *_instructions in (
    (operator.add, operator.iadd, "add", "add", "fadd"),
    (operator.sub, operator.isub, "sub", "sub", "fsub"),
    (operator.mul, operator.imul, "mul", "mul", "fmul"),
    (operator.truediv, operator.itruediv, None, None, "fdiv"),
    (operator.and_, operator.iand, "and_", "and_", None),
    (operator.or_, operator.ior, "or_", "or_", None),
    (operator.xor, operator.ixor, "xor", "xor", None),
    (operator.lshift, operator.ilshift, "shl", "shl", None),
    (operator.rshift, operator.irshift, "lshr", "ashr", None),
):
    _define_operator(_plain, *_instructions)
    _define_operator(_in_place, *_instructions)


@type_callable(operator.invert)
def _invert_type(context: Any) -> Any:
    return lambda a: a if isinstance(a, Vector) else None


@lower_builtin(operator.invert, Vector)
def _invert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.xor(args[0], ir.Constant(args[0].type, [-1] * signature.return_type.count))


def _address(context: Any, builder: Any, kind: Any, memory: Any, index: Any, element: Any) -> Any:
    if isinstance(kind, types.Array):
        memory = context.make_array(kind)(context, builder, memory).data
    return builder.bitcast(builder.gep(memory, [index]), element.as_pointer())


def _exceeds(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return _instruction(dtype, builder.icmp_unsigned, builder.icmp_signed, builder.fcmp_ordered)(">", a, b)


@intrinsic
def pointer(typing: Any, memory: Any, index: Any) -> Any:
    """A pointer to an element of a contiguous array, or further along from a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _address(context, builder, memory, args[0], args[1], context.get_data_type(memory.dtype))

    return types.CPointer(memory.dtype)(memory, types.intp), emit


@intrinsic
def view(typing: Any, address: Any, dtype: Any) -> Any:
    """An address or a pointer, as a pointer to `dtype`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        change = builder.inttoptr if isinstance(address, types.Integer) else builder.bitcast
        return change(args[0], context.get_value_type(signature.return_type))

    return types.CPointer(dtype.dtype)(address, dtype), emit


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    element = context.get_value_type(signature.return_type)
    return builder.load(_address(context, builder, signature.args[0], args[0], args[1], element), align=1)


@intrinsic(prefer_literal=True)
def load(typing: Any, memory: Any, index: Any, count: Any) -> Any:
    """`count` elements of a contiguous array or pointer, from a flat index on, at any alignment."""
    return Vector(memory.dtype, count.literal_value)(memory, types.intp, count), _emit_load


@intrinsic
def load_like(typing: Any, memory: Any, index: Any, other: Any) -> Any:
    """`load`, of as many elements as another vector has. So one function can serve several widths."""
    return other(memory, types.intp, other), _emit_load


@intrinsic
def load_runs(typing: Any, memory: Any, index: Any, gap: Any, other: Any) -> Any:
    """As many bytes as another vector has: one run of 16 int32, or two that start `gap` apart."""
    count = other.count * other.dtype.bitwidth // 32

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        run, starts = ir.VectorType(ir.IntType(32), 16), (args[1], builder.add(args[1], args[2]))[: count // 16]
        runs = [builder.load(_address(context, builder, memory, args[0], start, run), align=1) for start in starts]
        return builder.shuffle_vector(runs[0], runs[-1], constants(range(count)))

    return Vector(memory.dtype, count)(memory, types.intp, types.intp, other), emit


@intrinsic
def store(typing: Any, memory: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, memory, args[0], args[1], args[2].type), align=1)

    return (types.void(memory, types.intp, vector), emit) if memory.dtype == vector.dtype else None


@intrinsic
def prefetch(typing: Any, memory: Any, index: Any) -> Any:
    """Start to bring an element into the cache. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, word = _address(context, builder, memory, args[0], args[1], ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # for reading, to keep, as data

    return types.void(memory, types.intp), emit


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, dtype: Any, count: Any) -> Any:
    """The same value in every lane."""
    vector = Vector(dtype.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return spread(context, builder, args[0], value, vector)

    return vector(value, dtype, count), emit


@intrinsic(prefer_literal=True)
def ramp(typing: Any, dtype: Any, count: Any) -> Any:
    """0, 1, 2 and so on."""
    vector = Vector(dtype.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(vector), list(range(vector.count)))

    return vector(dtype, count), emit


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Each lane as another type. Reals are cut toward zero, and integers lose their top bits."""
    old, new = vector.dtype, dtype.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if new == old:
            return args[0]
        if isinstance(new, types.Float):
            change = builder.sitofp if old.signed else builder.uitofp
        elif new.bitwidth < old.bitwidth and isinstance(old, types.Integer):
            change = builder.trunc
        else:
            change = _instruction(old, builder.zext, builder.sext, builder.fptosi)
        return change(args[0], context.get_value_type(signature.return_type))

    return Vector(new, vector.count)(vector, dtype), emit


@intrinsic
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type."""
    result = Vector(dtype.dtype, vector.count * vector.dtype.bitwidth // dtype.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


def shuffle(order: Callable[[int], Any]) -> Any:
    """Make a function of two vectors that picks from their joined lanes. `order` is given the lanes in one."""

    @intrinsic
    def pick(typing: Any, a: Any, b: Any) -> Any:
        picked = list(order(a.count))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.shuffle_vector(*args, constants(picked))

        return Vector(a.dtype, len(picked))(a, a), emit

    return pick


evens = shuffle(lambda count: range(0, 2 * count, 2))
odds = shuffle(lambda count: range(1, 2 * count, 2))
joined = shuffle(lambda count: range(2 * count))
first_half = shuffle(lambda count: range(count // 2))
second_half = shuffle(lambda count: range(count // 2, count))


def _comparison(choose: Callable[..., Any]) -> Any:
    @intrinsic
    def compare(typing: Any, a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            other = spread(context, builder, args[1], b, a)
            return choose(builder, _exceeds(builder, a.dtype, args[0], other), args[0], other)

        return a(a, b), emit

    return compare


greater = _comparison(lambda builder, exceeds, a, b: builder.sext(exceeds, a.type))  # all ones, or zero
maximum = _comparison(lambda builder, exceeds, a, b: builder.select(exceeds, a, b))
minimum = _comparison(lambda builder, exceeds, a, b: builder.select(exceeds, b, a))


@intrinsic
def magnitude(typing: Any, vector: Any) -> Any:
    """The absolute values of float32 lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = constants([0x7FFF_FFFF] * vector.count)
        return builder.bitcast(builder.and_(builder.bitcast(args[0], mask.type), mask), args[0].type)

    return vector(vector), emit


@intrinsic
def any_set(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = ir.IntType(vector.count * vector.dtype.bitwidth)
        return builder.icmp_unsigned("!=", builder.bitcast(args[0], whole), whole(0))

    return types.boolean(vector), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, in the same order on every CPU."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, add = args[0], _instruction(vector.dtype, builder.add, builder.add, builder.fadd)
        while (half := value.type.count // 2) > 0:
            value = add(*(builder.shuffle_vector(value, value, constants(range(i, i + half))) for i in (0, half)))
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), emit
