"""What the builder says when plain Python is used where the IR's own forms are needed."""

import itertools
import math
import operator
import textwrap
import warnings
from contextlib import ExitStack, contextmanager, nullcontext, suppress

import numpy as np
import pytest

from clcore import ir

# The line of each `with` that must warn ends in "# warns".
HARMFUL = {
    "return before more code": """
        with build.when(i >= 2):  # warns
            return
        out[i] = 9""",
    "on one line": """
        with build.when(i >= 2): out[i] = 1; return  # warns
        out[i] = 9""",
    "return of a value": """
        with build.when(i >= 2):  # warns
            return i
        return i + 1""",
    "return of a constant": """
        with build.when(i >= 2):  # warns
            return True""",
    "return from otherwise": """
        with build.when(i >= 2):
            out[i] = 1
        with build.otherwise():  # warns
            return
        out[i] = 9""",
    "break": """
        for k in range(8):
            with build.when(i <= k):  # warns
                out[i] = k
                break""",
    "break from while": """
        while True:
            with build.forever():  # warns
                build.break_if(i > 0)
                break""",
    "continue": """
        for k in range(1):
            with build.when(i <= k):  # warns
                continue
            out[i] = k""",
    "break from a loop": """
        for k in range(8):
            with build.loop(4) as j:  # warns
                out[j] = k
                if k == 2:
                    break""",
    "last return that means to end a loop": """
        with build.loop(4) as k:
            with build.when(i == k):  # warns
                out[i] = 1
                return""",
    "through other blocks": """
        with nullcontext(), build.when(i >= 2), nullcontext():  # warns
            try:
                return
            finally:
                out[i] = 1
        out[i] = 9""",
    "a long function": """
        with build.when(i >= 2):  # warns
            for k in range(2):
                return
"""
    + "            out[i] = 1\n" * 200
    + "        out[i] = 9",
}
REBINDING = {
    "a value in a loop": """
        x = out[i]
        with build.loop(10):  # warns
            x = x * 2
            out[i] = x""",
    "a sum from zero": """
        x = 0
        with build.loop(10) as k:  # warns
            x += out[k]
            out[k] = x""",
    "a counter": """
        x = 0
        with build.loop(10):  # warns
            x += 1
        out[i] = x""",
    "a flag": """
        x = False
        with build.when(out[i] > 1.5):  # warns
            with nullcontext():
                x = True
        if out:
            out[i] = x""",
    "a number in place of a value": """
        x = out[i]
        with build.when(x < 0):  # warns
            x = 0
        out[i] = x""",
}
HARMLESS = {
    "names that are used again for other things": """
        x, k = out[i], 7
        for _ in range(2):
            with build.loop(4) as j:
                for k in range(3):
                    x = out[j + k]
                    out[j] = x + sum([k for k in range(2)])
        for k in range(2):
            out[k] = 1""",
    "a value refined under a condition": """
        x = out[i]
        with build.when(x > 0):
            x = x * 2
            out[i] = x""",
    "a value that only some Python branches make": """
        for _ in range(2):
            with build.loop(4) as j:
                if out:
                    x = out[j]
                if out:
                    out[j] = x""",
    "Python's own data": """
        made, x = [], build.variable(0)
        with build.loop(4) as j:
            made = [*made, 1]
            x.value += j
        out[x.value] = len(made)""",
    "no jump": """
        with build.loop(4) as k:
            with build.when(i == k):
                out[i] = 1
            with build.otherwise(), build.when(i > k):
                out[i] = 2""",
    "last return": """
        with build.when(i >= 2):
            out[i] = 1
            return""",
    "last return of a variable": """
        total = build.variable(0)
        with build.loop(4) as k:
            total.value += k
            return total""",
    "last return of a branch": """
        if out:
            with build.when(i >= 2), build.when(i < 9):
                return
        else:
            out[i] = 9""",
    "last return of a helper in a loop": """
        def helper():
            with nullcontext(), build.when(i >= 2):
                return
        with build.loop(4):
            helper()""",
    "last continue": """
        for k in range(3):
            with build.when(i == k):
                if k:
                    continue
                out[i] = 1""",
    "last continue of while": """
        k = 0
        while k < 3:
            k += 1
            with build.when(i == k):
                if k > 1:
                    continue
                out[i] = 1
        out[i] = 2""",
    "jumps within the block": """
        with build.when(i >= 2):
            for k in range(3):
                if k:
                    break
                continue
        out[i] = 9""",
    "a jump that is not taken": """
        with build.when(i >= 2):
            if not out:
                return
        out[i] = 9""",
    "a jump straight after the block": """
        for k in range(3):
            with build.when(i >= 2):
                out[i] = 1
            break
        with build.when(i >= 2):
            out[i] = 1
        return 3""",
    "exceptions": """
        with suppress(KeyError), build.when(i >= 2):
            raise KeyError
        try:
            raise KeyError
        except KeyError as error:
            with build.when(i >= 2):
                out[i] = 1
        finally:
            with build.when(i >= 2):
                out[i] = 1""",
    "generators": """
        @contextmanager
        def inside():
            with build.when(i < 2):
                yield
            out[i] = 1
        def rows():
            with build.loop(4) as k:
                yield k
            out[i] = 2
        with inside():
            for k in rows():
                out[k] = 3
        for k in rows():
            break""",
    "by hand": """
        with ExitStack() as stack:
            stack.enter_context(build.loop(4))
            block = build.when(i < 2)
            block.__enter__()
            block.__exit__(None, None, None)
            out[i] = 1
        out[i] = 2""",
}


def warnings_of(body, builder=ir.Builder):
    """Each warning of building a kernel. The function has no source file, as at Python's prompt."""
    names = {each.__name__: each for each in (ExitStack, contextmanager, nullcontext, suppress)}
    exec(compile(f"def body(build, out, i):{body}", "<user>", "exec"), names)
    build = builder("test")
    with warnings.catch_warnings(record=True, action="always") as caught:
        names["body"](build, build.buffer("out", "float32"), build.global_id())
    build.finish()
    return caught


@pytest.mark.parametrize(
    ("body", "remedy"),
    [pytest.param(body, "build.break_if(", id=name) for name, body in HARMFUL.items()]
    + [pytest.param(body, "x = build.variable(", id=name) for name, body in REBINDING.items()],
)
def test_a_jump_or_a_rebound_name_warns_at_the_users_line(body, remedy):
    (warning,) = warnings_of(body)
    (line,) = [at for at, text in enumerate(body.split("\n"), 1) if text.endswith("# warns")]
    assert (warning.category, warning.filename, warning.lineno) == (RuntimeWarning, "<user>", line)
    assert all(part in str(warning.message) for part in (remedy, "@clcore.kernel"))


@pytest.mark.parametrize("body", HARMLESS.values(), ids=HARMLESS)
def test_python_that_does_what_it_seems_to_does_not_warn(body):
    assert not warnings_of(body)


def test_a_function_warns_in_the_same_way_once_python_has_specialized_it():
    for body, count in ((HARMFUL["break"], 100), (HARMLESS["last continue"], 0)):
        assert len(warnings_of("\n    for _ in range(100):" + textwrap.indent(body, " "))) == count


def test_a_subclass_can_turn_the_warning_off():
    class Quiet(ir.Builder):
        _warns_of_exits = False

    assert not warnings_of(HARMFUL["break"], Quiet)


@pytest.mark.parametrize(
    ("habit", "remedy"),
    [
        (lambda out, i: 1 if i < 2 else 0, "build.when"),
        (lambda out, i: range(i), "build.loop"),
        (lambda out, i: out[i, 0], r"i \* columns \+ j"),
        (lambda out, i: operator.setitem(out, (i, 0), 1), r"i \* columns \+ j"),
        (lambda out, i: out.shape, "build.scalar"),
        (lambda out, i: math.sqrt(out[i]), "ir.sqrt"),
        (lambda out, i: np.sqrt(out[i]), "ir.sqrt"),
        (lambda out, i: np.maximum(np.float32(1), out[i]), "numpy.maximum"),
        (lambda out, i: min(out[i], 2.0), "ir.minimum"),
    ],
)
def test_an_error_names_the_remedy(habit, remedy):
    build = ir.Builder("test")
    with pytest.raises((TypeError, AttributeError), match=f"{remedy}.*@clcore.kernel"):
        habit(build.buffer("out", "float32"), build.global_id())


def test_a_numpy_scalar_on_the_left_of_an_operator_is_a_number():
    names = ["add", "sub", "mul", "floordiv", "mod", "pow", "and_", "or_", "xor", "lshift", "rshift"]
    names += ["lt", "le", "gt", "ge", "eq", "ne"]
    cases = [*itertools.product(names, ["int32"]), ("truediv", "float32")]
    for name, dtype in cases:
        left, right, result = np.dtype(dtype).type(3), np.array([2, 3, 4], dtype), np.empty(3, "float32")
        build = ir.Builder("test")
        i, function = build.global_id(), getattr(operator, name)
        value = function(left, build.buffer("right", dtype)[i])
        build.buffer("out", "float32")[i] = value.astype("float32")
        ir.interpret(build.finish(), 3, 1, right, result)
        np.testing.assert_array_equal(result, function(left, right), name)
