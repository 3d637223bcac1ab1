"""Writes random programs in the language. Each name keeps one type, and Python's ints stay small."""

import numpy as np

ARGUMENTS = "a, b, m, f, x, y, k, t"  # Arrays of int32, int32, int32 and float32; two ints; int32; float32.


def arguments(random):
    numbers = np.random.default_rng(random.getrandbits(32))
    sizes = random.choice([(20, 20), (37, 37), (19, 23)])
    arrays = [numbers.integers(-50, 50, shape, "int32") for shape in (*sizes, (4, sizes[0]))]
    scalars = random.randint(-5, 30), random.randint(0, 9), np.int32(random.randint(-9, 9)), np.float32(0.5)
    return *arrays, numbers.normal(size=sizes[0]).astype("float32"), *scalars


class Writer:
    """Without arrays, it writes a function of numbers that cannot fail."""

    def __init__(self, random, has_arrays=True):
        self.random, self.has_arrays, self.counters, self.loops = random, has_arrays, [], 0

    def fill(self, depth, simple, *forms):
        """One of some forms, with each {kind} in it replaced by what the method of that name writes."""
        allowed = [form for form in forms if self.has_arrays or "[" not in form]
        form = self.random.choice(allowed if depth > 0 and self.random.random() < 0.8 else simple)
        pieces = form.replace("}", "{").split("{")
        pieces[1::2] = [getattr(self, kind)(depth - 1) for kind in pieces[1::2]]
        return "".join(pieces)

    def small(self, depth):
        return str(self.random.randint(-3, 6))

    def int(self, depth):
        return self.fill(
            depth,
            ["x", "y", "{small}", *self.counters * 2],
            *["({int} + {int})", "({int} - {int})", "({int} * {small})", "({int} // 3)", "({int} % 7)"],
            *["min({int}, {int})", "max({int}, {int})", "abs({int})", "({int} >> 1)", "({int} & 15)"],
            *["(int({int32}) % 23)", "({int} if {test} else {int})", "({int} or {int})", "len(a[{slice}])"],
        )

    def int32(self, depth):
        return self.fill(
            depth,
            ["k"],
            *["a[{index}]", "b[{index}]", "m[{int} % 4, {index}]", "a[{index}]", "({int32} + {int})"],
            *[
                "({int32} * {int32})",
                "({int32} ^ {int32})",
                "({int32} // ({int32} | 1))",
                "max({int32}, {int32})",
            ],
            *["np.int32(b[{slice}].sum())", "(a[:{count}] @ m[1, :{last}])", "({int32} if {test} else -k)"],
        )

    def float32(self, depth):
        return self.fill(
            depth,
            ["t"],
            *["f[{index}]", "({float32} * 0.75 + {int})", "({float32} - {float32} / 3)", "abs({float32})"],
            *["min({float32}, {float32})", "np.sqrt(abs({float32}))", "np.float32({int32} % 9)"],
        )

    def test(self, depth):
        return self.fill(
            depth,
            ["{int} < {int}", "{int} % 2"],
            *["{int32} > {int}", "{float32} <= {float32}", "0 <= {int} < {int}", "{int} == {int}"],
            *["({test} and {test})", "({test} or {test})", "not ({test})", "(b[{slice}] > {int}).any()"],
        )

    def index(self, depth):
        return self.fill(
            1, ["{small}"], *["{plain} % 19", "{plain} % 19 - 19", "{plain}"] * 2, "y", "{plain} * 7"
        )

    def plain(self, depth):
        return self.int(self.random.randint(0, 2))

    def count(self, depth):
        self.length = f"abs({self.int(1)}) % 19"
        return self.length

    def last(self, depth):
        return self.length

    def slice(self, depth):
        return self.fill(
            1, [":"], "{plain}:{plain}", ":{plain}", "{plain}:", "{plain}::-1", "{plain}:{plain}:2"
        )

    def window(self, depth):
        """Nearly always as long as the others in its statement."""
        start = self.random.choice(["0", "1", "y % 2"])
        array = self.random.choice(["a[", "a[", "b[", "m[0, ", "m[y % 4, "])
        return f"{array}{start}:{start} + {self.length}]" + self.random.choice(
            ["", "", "[::-1]"] * 9 + ["[:1]", "[1:]"]
        )

    def statement(self, depth):
        self.count(0)
        return self.fill(
            3,
            ["x = {int} % 31", "k += {int32}"],
            *["x = {int} % 31", "y = {int} % 11", "x, y = y, {int} % 11", "k = {int32}", "t = {float32}"],
            *["a[{index}] = {int32}", "b[{index}] += {int}", "m[{small} % 4, {index}] ^= {int32}"],
            *[
                "f[{index}] = {float32}",
                "a[{slice}] = {int}",
                "a[:]; {window}[:] = {window} * {int} + {window}",
            ],
            *[
                "a[:]; {window}[:] -= {window}",
                "b[{slice}] += {int32}",
                "a, b = b, a[:]",
                "m[1:] += a[: m.shape[1]]",
            ],
            "a[:]; kept = {window} + k; b[{index}] = 1; {window}[:] = kept",
        )

    def block(self, depth, indent):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.choice(
                ["plain", "plain", "if", "for", "while", "jump"] if depth else ["plain"]
            )
            lines += getattr(self, f"write_{kind}")(depth, indent)
        return lines

    def write_plain(self, depth, indent):
        return [indent + self.statement(depth)]

    def write_jump(self, depth, indent):
        jump = self.random.choice(["break", "continue"] * 2 * bool(self.loops) + [f"return {self.result()}"])
        return [f"{indent}if {self.test(2)} and {self.test(1)}:", f"{indent}    {jump}"]

    def write_if(self, depth, indent):
        return [
            f"{indent}if {self.test(2)}:",
            *self.block(depth - 1, indent + "    "),
            *self.otherwise(depth, indent),
        ]

    def otherwise(self, depth, indent):
        return (
            [f"{indent}else:", *self.block(depth - 1, indent + "    ")] if self.random.random() < 0.4 else []
        )

    def body(self, depth, indent, counter):
        self.counters.append(counter)
        self.loops += 1
        lines = self.block(depth - 1, indent + "    ")
        self.loops -= 1
        self.counters.pop()
        return lines + self.otherwise(depth, indent)

    def write_for(self, depth, indent):
        bounds = self.fill(
            1, ["4"], "{plain} % 6", "{small}, {plain} % 8", "{plain} % 9, -1, -2", "1, len(a[:7])"
        )
        return [f"{indent}for i{depth} in range({bounds}):", *self.body(depth, indent, f"i{depth}")]

    def write_while(self, depth, indent):
        start = [f"n{depth} = 0", f"while n{depth} < 5 and {self.test(2)}:", f"    n{depth} += 1"]
        return [indent + line for line in start] + self.body(depth, indent, f"n{depth}")

    def result(self):
        return "x, y, k, t" if self.has_arrays else "x + y * 31 + k * 0.25 + t"

    def function(self):
        """With arrays, all of its work is in one loop, so that `jit` compiles all of it."""
        if not self.has_arrays:
            lines = ["def function(x, y, k, t):", "    x, y = int(x), int(y)", *self.block(3, "    ")]
        else:
            lines = [
                f"def function({ARGUMENTS}):",
                "    for turn in range(len(m) - 1):",
                *self.body(4, "    ", "turn"),
            ]
        return "\n".join([*lines, f"    return {self.result()}\n"])
