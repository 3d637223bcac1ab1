"""Values become the declared type: each kernel stores its argument, and NumPy says what the bytes must be."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clcore as cl
from tests.runtime.seeded import seeded
from tests.runtime.support import fetch

INTEGERS = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "long": "i8",
    "ulong": "u8", "index_t": "u2",
}  # fmt: skip
FLOATS = {"float": "f4", "real": "f4", "clcore_float16": "f2", "clcore_bfloat16": ml_dtypes.bfloat16}
OTHERS = ["clcore_bool", "float2", "float3", "uchar16", "long2", "position", "record", "colour"]
DECLARATIONS = """
#define PRECISION float
typedef PRECISION number;
typedef number real;
typedef unsigned short index_t;
typedef int3 position;
typedef struct { uchar t; float w[2]; long id; } record;
typedef enum { RED, GREEN } colour;
typedef uchar clcore_bool;
typedef ushort clcore_float16;
typedef ushort clcore_bfloat16;
kernel void product(global float *o, float s, int n) { o[0] = s * n; }
kernel void fields(global long *o, char before, record r, float3 v, char after) {
    o[0] = before; o[1] = r.t; o[2] = r.w[1]; o[3] = r.id; o[4] = v.x + v.y + v.z; o[5] = after;
}
"""
RECORD = [("t", "u1"), ("w", "f4", 2), ("id", "i8")]


class Echo:
    def __init__(self, context):
        self.floats = dict(FLOATS)
        source = DECLARATIONS
        if "cl_khr_fp64" in context.devices[0].extensions:
            self.floats["double"] = "f8"
        for name in [*INTEGERS, *self.floats, *OTHERS]:
            source += f"kernel void echo_{name}(global {name} *out, {name} value) {{ *out = value; }}\n"
        self.program, self.queue = cl.Program(context, source), cl.Queue(context)
        self.out = cl.Buffer(context, 64)
        self.kernels = {name: self.program.kernel(name) for name in self.program.kernel_names}

    def __call__(self, name, value, dtype, count=1):
        self.kernels[f"echo_{name}"](self.queue, 1, 1, self.out, value)
        return fetch(self.queue, self.out, dtype)[:count]


@pytest.fixture(scope="module")
def echo():
    with cl.Context() as context:
        yield Echo(context)


@pytest.mark.parametrize(("name", "dtype"), INTEGERS.items())
def test_an_integer_type_takes_its_whole_range_and_no_more(echo, name, dtype):
    limits = np.iinfo(dtype)
    for value in (limits.min, limits.max, True, np.True_, np.int8(5), np.uint64(100)):
        assert echo(name, value, dtype).tolist() == [value]
    for value in (limits.min - 1, limits.max + 1, 2**200):
        with pytest.raises(OverflowError, match=f"argument 2 'value' is {name}, which cannot hold {value}"):
            echo(name, value, dtype)
    for value in (1.0, np.float32(1), "1", None, 1j, np.zeros(1, dtype)):
        with pytest.raises(TypeError, match=f"'value' is {name}; got {type(value).__name__}"):
            echo(name, value, dtype)


@seeded
@given(st.sampled_from(list(INTEGERS)), st.integers(-(2**65), 2**65) | st.integers(-300, 300))
def test_any_integer_arrives_or_overflows(echo, name, value):
    limits = np.iinfo(INTEGERS[name])
    if limits.min <= value <= limits.max:
        assert echo(name, value, limits.dtype).tolist() == [value]
    else:
        with pytest.raises(OverflowError):
            echo(name, value, limits.dtype)


@settings(seeded, max_examples=300)
@given(st.data(), st.floats() | st.floats(width=32) | st.floats(-7e4, 7e4) | st.integers(-(2**53), 2**53))
def test_any_number_rounds_as_in_numpy_or_overflows(echo, data, value):
    name, dtype = data.draw(st.sampled_from(list(echo.floats.items())))
    with np.errstate(all="ignore"):
        expected = np.array([value], "f8").astype(dtype)
    if np.isinf(expected[0]) and not np.isinf(value):
        with pytest.raises(OverflowError):
            echo(name, value, dtype)
    elif np.isnan(value):
        assert np.isnan(echo(name, value, dtype)[0])
    else:
        assert echo(name, value, dtype).tobytes() == expected.tobytes()


def test_a_float_type_takes_any_real_scalar(echo):
    for name, dtype in echo.floats.items():
        for value in (3, 3.0, np.int32(3), np.float16(3), np.float64(3), ml_dtypes.bfloat16(3)):
            assert echo(name, value, dtype)[0] == 3
        for value, error in ((3j, TypeError), ("3", TypeError), (10**400, OverflowError)):
            with pytest.raises(error, match="'value'"):
                echo(name, value, dtype)


def test_a_scalar_of_the_wrong_width_is_converted_not_reinterpreted(echo):
    product = echo.kernels["product"]
    for values in ((2, 3), (np.int32(2), np.int64(3))):
        echo.queue.fill(echo.out, 0)
        product(echo.queue, 1, 1, echo.out, *values)
        assert fetch(echo.queue, echo.out, "f4")[0] == 6.0
    for values, error in (((2.0, 2**31), OverflowError), ((2.0, 1.5), TypeError)):
        with pytest.raises(error, match=r"product\(\) argument 3 'n'"):
            product(echo.queue, 1, 1, echo.out, *values)


def test_a_bool_and_an_enum(echo):
    assert [echo("clcore_bool", value, "u1")[0] for value in (True, np.False_, 1)] == [1, 0, 1]
    with pytest.raises(OverflowError):
        echo("clcore_bool", 2, "u1")
    assert echo("colour", 1, "u4")[0] == 1


def test_a_vector_takes_a_number_for_each_lane(echo):
    padded = np.array((1, 2, 3, 9), [(lane, "f4") for lane in "xyzw"])
    for value in ((1, 2, 3), [1.0, 2, np.int8(3)], np.arange(1, 4), padded, padded[()]):
        assert echo("float3", value, "f4", 3).tolist() == [1, 2, 3]
    assert echo("float2", 1 - 2j, "c8")[0] == 1 - 2j
    assert echo("uchar16", tuple(range(16)), "u1", 16).tolist() == list(range(16))
    assert echo("long2", (-(2**63), 2**62 + 1), "i8", 2).tolist() == [-(2**63), 2**62 + 1]
    assert echo("position", (4, 5, 6), "i4", 3).tolist() == [4, 5, 6]
    for value in ((1, 2), (1, 2, 3, 4), 1, (1, 2, "3"), np.ones((3, 1))):
        with pytest.raises(TypeError, match="'value' is float3, and takes 3 numbers"):
            echo("float3", value, "f4")
    with pytest.raises(OverflowError, match="uchar16"):
        echo("uchar16", (256,) * 16, "u1")


def test_an_array_of_float3_needs_four_columns(echo):
    buffer = cl.Buffer(echo.queue.context, 4 * echo.kernels["echo_float3"].parameters[1].nbytes)
    with pytest.raises(ValueError, match="has 48 bytes and the buffer 64"):
        echo.queue.write(buffer, np.ones((4, 3), "f4"))


def test_a_struct_must_be_laid_out_as_in_c(echo):
    aligned = np.array((7, (0.5, 8), 2**40), np.dtype(RECORD, align=True))
    for value in (aligned, aligned[()], aligned.reshape(1), aligned.tobytes()):
        echo.queue.fill(echo.out, 0)
        echo.kernels["fields"](echo.queue, 1, 1, echo.out, -1, value, (1, 2, 3), -2)
        assert fetch(echo.queue, echo.out, "i8")[:6].tolist() == [-1, 7, 8, 2**40, 6, -2]
    with pytest.raises(TypeError, match=r"'value' is record, of 24 bytes; got 17 bytes.*align=True"):
        echo("record", np.zeros((), RECORD), "u1")
    for value in (np.zeros(3), np.zeros(2, aligned.dtype), (7, (0.5, 8), 1), 3):
        with pytest.raises(TypeError, match="'value' is record, and takes a NumPy record"):
            echo("record", value, "u1")


def test_parameters_are_described_behind_their_typedefs(echo):
    out, value = echo.kernels["echo_real"].parameters
    assert (out.name, out.type, out.kind, out.readonly) == ("out", "global real *", "buffer", False)
    assert (value.type, value.kind, value.element, value.nbytes) == ("real", "value", "float", 4)


ARRAYS = [np.zeros(()), np.zeros((0, 2)), np.ones(3), np.zeros(1, RECORD)]
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.complex_numbers() | st.text(max_size=3)
    | st.binary(max_size=30) | st.sampled_from(ARRAYS),
    lambda inner: st.lists(inner, max_size=4) | st.tuples(inner, inner, inner),
    max_leaves=5,
)  # fmt: skip


@settings(seeded, max_examples=300)
@given(st.sampled_from(["int", "float", "float2", "float3", "record", "clcore_bool"]), anything, anything)
def test_any_object_is_taken_or_refused_by_name(echo, name, value, pointer):
    kernel = echo.kernels[f"echo_{name}"]
    try:
        kernel(echo.queue, 1, 1, echo.out, value)
    except (TypeError, OverflowError) as error:
        message = str(error)
    else:
        message = None
    assert message is None or message.startswith(f"echo_{name}() argument 2 'value'")
    if pointer is not None:
        with pytest.raises(TypeError, match="argument 1 'out'"):
            kernel(echo.queue, 1, 1, pointer, value)
