"""Errors at run time and at compile time name their cause and the user's line."""

import contextlib
import importlib.util
import math
import re

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore import lang
from tests.lang.comparing import assert_same, defined

NAMES = {"np": np, "xp": xp, "math": math, "lang": lang, "cl": cl}


def loop_over(statement, header="for i in range(a.size):"):
    body = statement.replace("\n", "\n        ")
    return defined(f"def f(a, m, n):\n    {header}\n        {body}\n", **NAMES)["f"]


# Each fails in some turn, under Python too, with the same type of error.
FAILING = {
    "a[i] = a[i + n]": "index 40 is out of bounds for axis 0 with size 40",
    "a[i] = m[1, -i - 1]": "index -21 is out of bounds for axis 1 with size 20",
    "a[i * i] = m[0, :i].sum()": "index 49 is out of bounds",
    "m[0] = a[m[1] + i]": "index 40 is out of bounds",
    "m[0, :i] = m[1, :i] * 2\nfor j in range(i):\n    m[0, j] += 1": "index 20 is out of bounds",
    "a[i] = (1, 2, 3)[i]": "index 3 is out of bounds for a tuple",
    "m[0, :i] = a[:i]": "axis of 21 elements into one of 20",
    "a[i] = (m[0, :i] + a[:i]).sum()": "20 and 21 elements",
    "a[i] = m[0, :i] @ a[:i]": "got 20 and 21",
    "a[i] = a[: n - i].max()": "empty array",
    "a[a[: 40 - i] > 99] = 0": "axis 0 has 40 elements, but that of the boolean index has 39",
    "a[i] = 8 >> n - i": "negative shift count",
    "a[i] = i // (n - i)": "division by zero",
    "a[i] = np.int8(i * 9)": "integer 135 out of bounds for int8",
    "assert i < n, f'{i} is not below {n}'\na[i] = 0": "3 is not below 3",
    "a[i] = 0\nif i == n:\n    raise KeyError": "raise KeyError",
    "if i == n:\n    x = 1\na[i] = x": "local variable 'x'",
}


@pytest.mark.parametrize("as_gpu", [False, pytest.param(True, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("statement", FAILING)
def test_a_loop_stops_where_python_would(statement, as_gpu, request):
    if as_gpu:
        request.getfixturevalue("gpu_schedules")
    function, hosts = loop_over(statement), [np.arange(60, dtype="int32"), np.ones((3, 20), "int32")]
    memory, m = map(xp.asarray, hosts)
    with pytest.raises(Exception) as expected:  # noqa: PT011
        function(hosts[0][10:50], hosts[1], 3)
    with pytest.raises(expected.type, match=FAILING[statement]) as found:
        cl.jit(function)(memory[10:50], m, 3), memory.tolist()
    line = next(entry.lineno + 1 for entry in expected.traceback if entry.name == "f")
    assert f"line {line}, in f" in str(found.value).replace("\\n", "\n")
    assert_same([memory, m], hosts)


def copy(out, a):
    i = lang.global_id(0)
    out[i] = a[i]


def test_an_error_comes_once_at_the_next_read_and_touches_no_memory():
    memory, other = xp.zeros(20, "int32"), xp.asarray(5)
    for read in (memory.tolist, other.item, xp.synchronize, lambda: np.asarray(memory), lambda: bool(other)):
        cl.kernel(copy)[9](memory[:8], xp.ones(20, "int32"))
        with pytest.raises(IndexError, match=r"(?s)index 8 .* size 8.*test_errors.py.*out\[i\] = a\[i\]"):
            read()
        assert memory.tolist() == [1] * 8 + [0] * 12


def test_boundscheck_false_removes_the_checks():
    function = cl.kernel(boundscheck=False)(copy)
    function[9]((memory := xp.zeros(10, "int32"))[:8], xp.ones(20, "int32"))
    assert memory.tolist() == [1] * 9 + [0]
    assert "status" not in function.source


def test_a_try_around_a_loop_catches_its_error():
    @cl.jit
    def count(a):
        try:
            for i in range(100):
                a[i] = 1
        except IndexError:
            return "caught"

    assert count(xp.zeros(3, "int32")) == "caught"


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("start", ["lang.global_id()", "0"], ids=["apart", "together"])
def test_a_kernel_with_barriers_ends_after_a_failure(start, interpret):
    source = f"""
    def search(out, a):
        i = {start}
        while a[i] != 5:
            i += 1
        lang.barrier()
        out[lang.global_id()] = i
    """
    search, out = (
        cl.kernel(local_size=4, interpret=interpret)(defined(source, **NAMES)["search"]),
        xp.full(4, -1),
    )
    with pytest.raises(IndexError, match="index 6"):
        search[4](out, xp.ones(6, "int32")), out.tolist()
    assert out.tolist() == [-1] * 4


PROVED = [
    "a[i] = a[-1 - i] + a[(i + 1) % a.size] + a[i // 2] + a[min(i + 3, len(a) - 1)] + a[max(i - 4, 0)]",
    "for j in range(i - 1, 0, -2):\n    a[j + 1] = a[j - 1]",
    "if 0 <= n < m.shape[0] and i + 1 < m.shape[1]:\n    m[n, i + 1] = m[n, i]",
    "if i + 2 >= a.size:\n    break\na[i + 2] = a[i + 1]",
    "for j, row in enumerate(m):\n    for k in reversed(range(row.size)):\n        m[j, k] = row[k]",
    "a[i:] = a[i:] * a[i:]",
]


@pytest.mark.parametrize("statement", PROVED)
def test_checks_that_cannot_fail_are_left_out(statement, monkeypatch):
    monkeypatch.setattr("clcore.lang.analysis.facts.Facts._assume", lambda *_: False)
    function, hosts = (
        loop_over(statement),
        [np.arange(9, dtype="int32"), np.arange(21, dtype="int32").reshape(3, 7)],
    )
    jitted, arrays = cl.jit(function), list(map(xp.asarray, hosts))
    function(*hosts, 2)
    jitted(*arrays, 2)
    assert "status" not in jitted.source
    assert_same(arrays, hosts)


def test_checks_that_follow_from_sizes_are_made_on_the_host():
    @cl.jit
    def differences(out, a, shift):
        for i in cl.prange(out.size):
            out[i] = a[i + shift] - a[i : i + 2].sum()

    def check(size, shift):
        host = np.arange(size, dtype="int32") ** 2
        differences.py_func(expected := np.zeros(6, "int32"), host, shift)
        differences(out := xp.zeros(6, "int32"), xp.asarray(host), shift)
        assert_same(out, expected)

    check(9, 1)
    assert "status" not in differences.source
    check(6, 0)  # The last slice is cut short.
    check(7, -2)
    with pytest.raises(IndexError, match="index 7"):
        differences(xp.zeros(6, "int32"), xp.ones(7, "int32"), 2), xp.synchronize()
    builds = cl.stats().builds
    check(99, 9), check(6, -1)
    assert cl.stats().builds == builds


REFUSED = {
    "print(i)": "print that after the loop",
    "a[i] = sum(x for x in a)": "write a `for` loop",
    "d = {i: 1}": "use an array or a tuple",
    "a[i] = np.random.rand()": "lang.random",
    "a[:] = np.sort(a)": r"np.sort\(\) cannot be compiled",
    "a[i] = a.cumsum()[0]": "no attribute 'cumsum'",
    "a[i] = a.sum(out=a)": "does not take these arguments",
    "[].append(i)": "array of the largest size",
    "a[i / 2] = 1": "must be an integer; got float",
    "a[i, 0] = 1": "too many indices",
    "a[i] = a[a > 0].sum()": "np.where",
    "a[i] = 1j": "complex",
    "a[i] = 1 << 40": "out of bounds for int32",
    "a[:] += 0.5": "same_kind",
    "a[i] = m[i]": "cannot assign a 1-dimensional array",
    "z = zip(a, a)": "cannot have a name",
    "if a: pass": r"\.any\(\)",
    "n = a if i else 0": "a 1-dimensional array of int32 on one path and int on another",
    "a[:] = np.zeros(m[i, 0]).sum()": r"min\(int\(n\), a.size\)",
    "a[i] = missing": "name 'missing' is not defined",
    "a[i] = y\ndel y": "del|local variable 'y'",
    "try: pass\nfinally: pass": "`try` around the loop",
    "f(a, m, n)": "calls itself",
    "lang.barrier()": "for a clcore.kernel",
    "a[i] = a.sum(axis=n)": "must be a constant",
    "for c in 'ab': pass": "cannot loop over str",
    "n.x = 1": "only names and arrays",
}
REFUSED_IN_PRANGE = {
    "n = n * 2 + 1": "'n' carries a value",
    "n += 1\na[i] = n": "'n' carries a value",
    "a[0] *= 2": "several turns",
    "m[0, a] += 1": "no array as an index",
    "n = math.gcd(n, i)": "'n' carries a value",
    "break": "no `break`",
}


@pytest.mark.parametrize("statement", REFUSED | REFUSED_IN_PRANGE)
def test_unsupported_code_shows_its_line_and_a_remedy(statement):
    header = f"for i in {'range' if statement in REFUSED else 'cl.prange'}(a.size):"
    a = xp.ones(3, "int32")
    with pytest.raises(lang.CompileError, match=(REFUSED | REFUSED_IN_PRANGE)[statement]) as caught:
        cl.jit(loop_over(statement, header))(a, xp.ones((3, 3), "int32"), 0)
    assert re.search(r'File "<cell \w+>", line [234], in f\n    \S', str(caught.value))
    assert a.tolist() == [1] * 3


@pytest.mark.parametrize("step", ["n *= i + 2", "n += n + 1", "n = -n - (n + 1) - n", "n <<= i", "n = 3**i"])
def test_an_int_is_exact_until_it_overflows(step):
    function = defined(f"def f(n, turns):\n    for i in range(turns):\n        {step}\n    return n\n")["f"]
    turns, jitted = next(k for k in range(99) if abs(function(5, k)) >= 1 << 63), cl.jit(function)
    assert jitted(5, turns - 1) == function(5, turns - 1)
    with pytest.raises(OverflowError, match="does not fit 64 bits"):
        jitted(5, turns)


def test_an_int_that_needs_more_than_64_bits_is_refused():
    function = cl.jit(loop_over("a[i] = int(m[0]) % n"))
    with pytest.raises(OverflowError, match="cannot hold this uint64"):
        function(np.zeros(1, "int32"), np.array([1 << 63], "uint64"), 10)


def test_a_number_is_unbound_after_its_loop_has_failed():
    @cl.jit
    def total(a):
        found = 0
        with contextlib.suppress(IndexError):
            for i in range(100):
                found += a[i]
        return found

    with pytest.raises(UnboundLocalError, match="found"):
        total(xp.ones(3, "int32"))


def test_a_closure_cannot_read_what_the_loop_assigns():
    @cl.jit
    def fill(a):
        def doubled():
            return 2 * total

        total = 0
        for i in range(a.size):
            total += i
            a[i] = doubled()

    with pytest.raises(lang.CompileError, match="'total' changes in the loop"):
        fill(xp.zeros(3, "int32"))


def test_an_error_in_a_called_function_shows_both_lines():
    def helper(a, i):
        return a[i + 1]

    @cl.jit
    def shift(a):
        for i in range(a.size):
            a[i] = helper(a, i)
        return a.tolist()

    with pytest.raises(IndexError, match=r"(?s)a\[i\] = helper\(a, i\).*in helper\n    return a\[i \+ 1\]"):
        shift(xp.ones(3, "int32"))


@pytest.mark.parametrize(
    ("body", "local_size", "message"),
    [
        ("if lang.local_id() > 1:\n        return\n    lang.barrier()", 4, r"(?s)must reach.*line 4"),
        ("lang.barrier()", None, "local_size="),
        ("lang.local_array(a.size, a.dtype)", 4, "must be a constant"),
        ("return a[0]", 4, "returns a value"),
        ("lang.atomic_add(a.astype('int8').copy()[None], 0, 1)", 4, "one element"),
    ],
)
def test_what_a_kernel_cannot_do(body, local_size, message):
    function = cl.kernel(local_size=local_size)(defined(f"def f(a):\n    {body}\n", **NAMES)["f"])
    with pytest.raises(lang.CompileError, match=message):
        function[4](xp.ones(4, "int32"))


@pytest.mark.parametrize("decorator", [cl.jit, cl.kernel, cl.vectorize])
def test_a_function_needs_its_source(decorator):
    with pytest.raises(lang.CompileError, match="no source"):
        decorator(eval("lambda x: x"))
    with pytest.raises(TypeError, match="written in Python"):
        decorator(math.sin)


MODULE = '''
import clcore as cl

def helper(x):
    return x + 1

@cl.jit
def größe(a):
    """Zähle
é."""
    for i in range(a.size):
        a[i] = helper(a[i])
'''


def imported(path):
    spec = importlib.util.spec_from_file_location("saved", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_a_file_as_an_editor_saves_it(tmp_path):
    (path := tmp_path / "my módule.py").write_text(MODULE, encoding="utf-8-sig", newline="\r\n")
    imported(path).größe(a := xp.zeros(2, "int32"))
    assert a.tolist() == [1, 1]


def test_a_file_that_changed_after_its_import_is_not_compiled(tmp_path):
    (path := tmp_path / "first.py").write_text("def helper(x):\n    return x + 1\n")
    helper = imported(path).helper
    path.write_text("def helper(x):\n    return x - 1\n")
    with pytest.raises(lang.CompileError, match="import it again"):
        cl.vectorize(helper)


def test_a_notebook_cell(run_python):
    script = """
        from IPython import InteractiveShell
        shell = InteractiveShell()
        shell.run_cell("import math, clcore as cl, clcore.array as xp")
        for n in (1, 2):
            cell = f"%time pass\\n@cl.vectorize\\ndef f(x):\\n    return math.floor(x) + {n}\\n"
            shell.run_cell(cell + "print('got', f(xp.ones(1, 'float32')))").raise_error()
    """
    assert re.findall(r"got \[(\d)\]", run_python(script).stdout) == ["2", "3"]
