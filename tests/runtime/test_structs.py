"""struct_declaration(), checked by kernels that read and write the records of a NumPy array."""

import numpy as np
import pytest

import clcore as cl
from clcore.runtime import structs

POINT = [("tag", "u1"), ("xy", "f4", 2)]
FIELDS = [
    ("flag", "?"), ("id", "i8"), ("small", "i2"), ("name", "S3"), ("points", POINT, (2, 3)), ("z", "c8"),
    ("origin", POINT), ("h", "f2"), ("when", "M8[s]"),
]  # fmt: skip
UPDATE = """
kernel void update(global item *all, item given) {
    global item *p = all + get_global_id(0);
    p->flag = !p->flag;
    p->id += p->small + given.id;
    p->name[2] = 'z';
    p->points[1][2].xy[1] = p->z.y + given.origin.xy[1];
    p->points[0][1] = p->origin;
    p->when += 60;
    global uchar *h = (global uchar *)&p->h;
    h[1] ^= 0x80;
}"""


def scattered():
    """The fields in reverse order in memory, with gaps between them and at the end."""
    packed = np.dtype(FIELDS)
    names = packed.names
    offsets = [64 * (len(names) - at) + 16 * (at < 4) for at in range(len(names))]
    return np.dtype(
        {"names": names, "formats": [packed[name] for name in names], "offsets": offsets, "itemsize": 640}
    )


@pytest.mark.parametrize(
    "dtype", [np.dtype(FIELDS), np.dtype(FIELDS, align=True), scattered()], ids=["packed", "aligned", "gaps"]
)
def test_a_kernel_sees_the_fields_that_numpy_does(context, queue, dtype):
    records = np.zeros(3, dtype)
    records["flag"], records["id"], records["small"] = [True, False, True], [1 << 40, 2, 3], [-1, -2, -3]
    records["name"], records["z"], records["h"] = b"abc", [1 + 2j, 3 + 4j, 5 + 6j], [0.5, 1.5, 2.5]
    records["origin"] = [(7, (1, 2)), (8, (3, 4)), (9, (5, 6))]
    expected = records.copy()
    expected["flag"] ^= True
    expected["id"] += records["small"] + 2
    expected["name"], expected["h"] = b"abz", -records["h"]
    expected["points"]["xy"][:, 1, 2, 1] = records["z"].imag + 4
    expected["points"][:, 0, 1] = records["origin"]
    expected["when"] += np.timedelta64(1, "m")

    kernel = cl.Program(context, cl.struct_declaration(context, dtype, "item") + UPDATE).kernel("update")
    buffer = cl.Buffer.from_host(context, records)
    kernel(queue, 3, 1, buffer, records[1])
    queue.read(buffer, records)
    np.testing.assert_array_equal(records, expected)


def test_a_dtype_that_c_would_lay_out_gets_no_padding(context):
    dtype = np.dtype([("tag", "u1"), ("point", POINT), ("last", "i2")], align=True)
    assert cl.struct_declaration(context, dtype, "item") == (
        "typedef struct {\n    uchar tag;\n    float xy[2];\n} item_point;\n"
        "typedef struct {\n    uchar tag;\n    item_point point;\n    short last;\n} item;\n"
    )


def test_a_half_is_a_number_or_does_not_compile_as_one(context, queue):
    records = np.array([(1, 1.5)], np.dtype([("out", "f4"), ("h", "f2")], align=True))
    declaration = cl.struct_declaration(context, records.dtype, "item")
    template = declaration + "kernel void twice(global item *p) { p->out = 2 * %s; }"
    read = "p->h"
    if "cl_khr_fp16" not in queue.device.extensions:
        with pytest.raises(cl.BuildError):
            cl.Program(context, template % read)
        read = "vload_half(0, (global half *)&p->h)"
    buffer = cl.Buffer.from_host(context, records)
    cl.Program(context, template % read).kernel("twice")(queue, 1, 1, buffer)
    queue.read(buffer, records)
    assert records["out"] == 3


@pytest.mark.parametrize(
    ("dtype", "error", "message"),
    [
        ("f4", TypeError, "dtype with fields"),
        ([("a", [("b", np.dtype("i4").newbyteorder())])], TypeError, "'a.b' .* byte order"),
        ([("text", "U3")], TypeError, "'text' is .U3"),
        ([("thing", "O")], TypeError, "'thing' is object"),
        ([("a b", "i4")], ValueError, "'a b' needs a name"),
        ([("none", "i4", 0)], ValueError, "'none' is empty"),
        ({"names": ["a", "b"], "formats": ["i4", "i2"], "offsets": [0, 2]}, ValueError, "'b' overlaps"),
        ([("a", "i4"), ("b", [("global", "i4")]), ("c", "i4")], ValueError, "'b.global' .* reserves"),
        ([("M_PI_F", "f4")], ValueError, "'M_PI_F' .* reserves"),
    ],
)
def test_a_dtype_without_a_declaration_is_refused(context, dtype, error, message):
    with pytest.raises(error, match=message):
        cl.struct_declaration(context, dtype, "item")


@pytest.mark.parametrize("name", ["two words", "float4"])
def test_a_bad_name_for_the_struct_is_refused(context, name):
    with pytest.raises(ValueError, match=repr(name)):
        cl.struct_declaration(context, POINT, name)


def test_a_layout_that_differs_on_the_device_names_the_field(context, monkeypatch):
    monkeypatch.setitem(structs._TYPES, "int16", "int")
    with pytest.raises(cl.UnsupportedError, match=r"field 'b' 4 bytes at offset 4, but the dtype has 2 at 2"):
        cl.struct_declaration(context, [("a", "u2"), ("b", "i2")], "item")
