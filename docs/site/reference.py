"""The manual's API reference, read from the imported package. tests/test_reference.py checks each entry."""

import ast
import enum
import inspect
import re
import sys
from importlib import import_module
from pathlib import Path
from types import MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import NamedTuple

import clcore.array as xp
from clcore import ir
from clcore.runtime.info.query import Query

# Each page under reference/, with its title, its modules and the guide that explains them.
PAGES = {
    "array": ("Array functions", ["clcore.array"], "array-api.md"),
    "ufuncs": ("Ufuncs", ["clcore.array"], "array-api.md"),
    "ndarray": ("The Array class", ["clcore.array"], "arrays.md"),
    "fft": ("fft", ["clcore.array.fft"], "extensions.md#fft"),
    "linalg": ("linalg", ["clcore.array.linalg"], "extensions.md#linalg"),
    "random": ("random", ["clcore.array.random"], "extensions.md#random"),
    "special": ("special", ["clcore.array.special"], "extensions.md#special"),
    "lib": (
        "lib and testing",
        ["clcore.array.lib.scimath", "clcore.array.lib.stride_tricks", "clcore.array.testing"],
        "array-api.md",
    ),
    "scipy": (
        "SciPy's modules",
        [
            "clcore.scipy.fft",
            "clcore.scipy.linalg",
            "clcore.scipy.ndimage",
            "clcore.scipy.signal",
            "clcore.scipy.sparse",
            "clcore.scipy.sparse.linalg",
            "clcore.scipy.special",
        ],
        "scipy.md",
    ),
    "lang": ("Kernels in Python", ["clcore.lang"], "kernels.md"),
    "opencl": ("The OpenCL binding", ["clcore"], "programs.md"),
    "ir": ("IR classes and functions", ["clcore.ir", "clcore.codegen", "clcore.compiler"], "ir.md"),
    "interop": (
        "Bridges to other libraries",
        ["clcore.interop.pyopencl", "clcore.interop.dask", "clcore.interop.ipython"],
        "interop.md",
    ),
}
# The array functions are grouped by the module that defines them. Any other module is a topic by its name.
TOPICS = {
    "control": "Evaluation and devices",
    "primitives": "Evaluation and devices",
    "tuning": "Evaluation and devices",
    "inspection": "Evaluation and devices",
    "dlpack": "Exchanging data",
    "files": "Exchanging data",
    "host_copies": "Exchanging data",
    "host_functions": "Functions on the host",
    "nans": "Ignoring NaN",
    "contractions": "Products",
    "quantiles": "Statistics",
    "histograms": "Statistics",
    "padding": "Manipulation",
    "ranges": "Creation",
}
FIRST = (
    "Class",
    "Classes",
    "Creation",
    "Evaluation and devices",
    "Functions",
)  # Other headings follow these, by name.
MADE_BY_A_BUILDER = (ir.Array, ir.Kernel, ir.Value, ir.Variable)
UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


class Entry(NamedTuple):
    name: str
    value: object
    aliases: tuple[str, ...] = ()
    members: tuple["Entry", ...] = ()


def is_ours(value):
    value = getattr(value, "func", value)
    return str(getattr(value, "__module__", None) or type(value).__module__).startswith("clcore")


def is_ufunc(value):
    return isinstance(value, type(xp.add))


def member(cls, name):
    """Some of Array's methods are functions of the namespace, whose first parameter is not called self."""
    found = inspect.getattr_static(cls, name)
    return (
        MethodType(found, object())
        if cls is xp.Array and inspect.isfunction(inspect.unwrap(found))
        else getattr(cls, name)
    )


def members_of(cls):
    """The public attributes that a class or one of our bases defines, and __call__."""
    if cls is xp.ufunc:  # Only its instances have these.
        return tuple(Entry(name, getattr(xp.add, name)) for name in UFUNC_METHODS)
    names = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    public = sorted(name for name in names if name[0] != "_" or name == "__call__")
    return () if isinstance(cls, enum.EnumType) else tuple(Entry(name, member(cls, name)) for name in public)


def entries_of(module_name):
    """A module's own classes, and then its functions. One with several names is listed once."""
    module, names = import_module(module_name), {}
    for name in sorted(module.__all__, key=str.lower):
        # A name that is not yet in the array namespace is NumPy's own.
        value = vars(module).get(name) if module is xp else getattr(module, name)
        if callable(value) and is_ours(value):
            # Two wrappers of one function are one entry.
            names.setdefault(getattr(value, "__wrapped__", value), []).append(name)
    entries = []
    for known in names.values():
        value = getattr(module, known[0])
        name = own if (own := getattr(value, "__name__", None)) in known else known[0]
        members = members_of(value) if isinstance(value, type) else ()
        entries.append(Entry(name, value, tuple(each for each in known if each != name), members))
    return sorted(entries, key=lambda entry: (not isinstance(entry.value, type), entry.name.lower()))


def heading_of(page, value):
    """Where a page of `clcore` or `clcore.array` lists an object, or None if another page does."""
    if page == "opencl":
        if not isinstance(value, type):
            return "Functions"
        return (
            "Enumerations"
            if issubclass(value, enum.Enum)
            else "Errors"
            if issubclass(value, Exception)
            else "Classes"
        )
    own = "ndarray" if value is xp.Array else "ufuncs" if value is xp.ufunc or is_ufunc(value) else "array"
    if page != own:
        return None
    if page != "array":
        return "Class" if isinstance(value, type) else "Functions"
    module = getattr(value, "__wrapped__", value).__module__.rpartition(".")[2]
    return TOPICS.get(module, module.capitalize())


def sections_of(page):
    """A page's entries, by heading."""
    modules, sections = PAGES[page][1], {}
    if modules not in (["clcore"], ["clcore.array"]):
        return {name: entries_of(name) for name in modules}
    for entry in entries_of(modules[0]):
        if heading := heading_of(page, entry.value):
            sections.setdefault(heading, []).append(entry)
    return dict(sorted(sections.items(), key=lambda item: (item[0] not in FIRST, item[0])))


def split_docstring(value):
    """The parameters with which a compiled object's docstring may start, and the rest of it."""
    if isinstance(value, WrapperDescriptorType):  # Python supplies this one's, so the class's says more.
        return None, ""
    text = inspect.cleandoc((vars(value).get("__doc__") if isinstance(value, type) else value.__doc__) or "")
    found = re.fullmatch(rf"{getattr(value, '__name__', '')}\((.*?)\)\n\n(.*)", text, re.DOTALL)
    return (" ".join(found[1].split()), found[2]) if found else (None, text)


def docstring_of(value):
    return split_docstring(value)[1]


def parameters_in_stub(cls, *names):
    """The signature of a compiled method that has one only in its stub, or None if the stub lacks it."""
    compiled = Path(sys.modules[cls.__module__].__file__)
    stub = compiled.with_name(cls.__module__.rpartition(".")[2] + ".pyi")
    for node in ast.parse(stub.read_text("utf-8")).body:
        for method in reversed(node.body) if getattr(node, "name", None) == cls.__name__ else ():
            if getattr(method, "name", None) in names:  # The last overload is the most general.
                for each in ast.walk(method.args):
                    each.annotation = None
                return re.sub(r"^(self|cls)(, /)?(, )?", "", ast.unparse(method.args))
    return None


class Source(str):
    """Text that a signature prints without quotes."""

    __repr__ = str.__str__


def as_source(default):
    if isinstance(default, enum.Enum):
        return Source(f"{type(default).__name__}.{default.name}")
    if isinstance(default, type):
        return Source(default.__name__)
    return Source("..." if repr(default).startswith("<") else repr(default))


def parameters_of(value):
    """The parameters as a `def` spells them, without annotations. None for what users do not call."""
    if not callable(value) or isinstance(value, enum.EnumType) or value in MADE_BY_A_BUILDER:
        return None
    if isinstance(value, type) and not sys.modules[value.__module__].__file__.endswith(".py"):
        return split_docstring(value)[0] or parameters_in_stub(value, "__init__", "__new__")
    if isinstance(value, WrapperDescriptorType | MethodDescriptorType):
        return parameters_in_stub(value.__objclass__, value.__name__)
    if isinstance(value, type) and issubclass(value, Exception):
        return None
    parameters = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else as_source(each.default),
        )
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(parameters))[1:-1]


def prose(docstring):
    """A docstring as Markdown. Only backquotes and indentation are markup, and `*` and `[` are not."""
    parts = re.split(r"(``[^`]+``|`[^`]+`|(?<=\n\n)(?: {4}.*\n?)+)", docstring)
    parts[::2] = [re.sub(r"([*_\[\\])", r"\\\1", part).replace("<", "&lt;") for part in parts[::2]]
    return "".join(parts)


def describe(entry, module, is_member=False):
    """The lines of a Sphinx directive. A class's fence is the longer, since its methods stand inside it."""
    is_class, parameters = isinstance(entry.value, type), parameters_of(entry.value)
    kind = "class" if is_class else "method" if is_member else "function"
    fence = "`" * (4 if is_member else 5)
    lines = [f"{fence}{{py:{kind}}} {entry.name}{'' if parameters is None else f'({parameters})'}"]
    if is_member and isinstance(getattr(entry.value, "__self__", None), type):
        lines.append(":classmethod:")
    lines += [f":module: {module}", "", prose(docstring_of(entry.value)), ""]
    attributes = {each.name: each.value for each in entry.members if not callable(each.value)}
    queries = [name for name, value in attributes.items() if isinstance(value, Query)]
    meanings = {name: attribute_docstring(value) for name, value in attributes.items() if name not in queries}
    lines += [f"- `{name}`: {' '.join(prose(text).split())}" for name, text in meanings.items() if text]
    listings = {
        "Members": entry.value.__members__ if isinstance(entry.value, enum.EnumType) else (),
        "Other attributes" if any(meanings.values()) else "Attributes": [
            name for name, text in meanings.items() if not text
        ],
        "[Info queries](../devices.md#info-queries)": queries,
        "Also named": entry.aliases,
    }
    for title, names in listings.items():
        lines += ["", f"{title}: {', '.join(f'`{name}`' for name in names)}."] if names else []
    for each in entry.members:
        lines += ["", *describe(each, module, is_member=True)] if callable(each.value) else []
    return [*lines, fence, ""]


def attribute_docstring(value):
    text = value.__doc__ if inspect.isdatadescriptor(value) else None
    return "" if not text or text.startswith("Alias for field") else text


def markdown_of(page):
    title, modules, guide = PAGES[page]
    where = ", ".join(f"`{name}`" for name in modules)
    lines = [f"# {title}", "", f"From {where}. See also [](../{guide}).", ""]
    sections = sections_of(page)
    for heading, entries in sections.items():
        if len(sections) > 1:
            lines += [f"## {heading}", ""]
        for entry in entries:
            lines += describe(entry, heading if heading in modules else modules[0])
    return "\n".join(lines)
