"""Record what a release offers and stores, so that test_releases.py can hold later code to it.

Run `python -m tests.releases.record NAME` in a checkout of the release. It writes the folder NAME beside this
file. A record is never written again, since it stands for programs and files that users already have.
"""

import ast
import inspect
import json
import pickle
import sys
from enum import EnumType
from importlib import import_module
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

import clcore as cl
import clcore.array as xp
from tests.test_docs import PAGES, script_of

PUBLIC_MODULES = [
    "clcore", "clcore.array", "clcore.array.fft", "clcore.array.lib", "clcore.array.lib.stride_tricks",
    "clcore.array.linalg", "clcore.array.random", "clcore.array.special", "clcore.array.testing",
    "clcore.codegen", "clcore.compiler", "clcore.interop.dask", "clcore.interop.ipython",
    "clcore.interop.pyopencl", "clcore.ir",
]  # fmt: skip
UFUNC_METHODS = ("reduce", "accumulate", "outer", "at", "reduceat")
Parameter = inspect.Parameter


def is_ours(value):
    return str(getattr(value, "__module__", None) or type(value).__module__).startswith("clcore")


def is_our_callable(value):
    return callable(value) and is_ours(getattr(value, "func", value))  # A ufunc's method is a partial.


def members_of(cls):
    ours = {name for base in cls.__mro__ if is_ours(base) for name in vars(base)}
    return sorted(name for name in ours if not name.startswith("_"))


def public_objects():
    """Each public object by the name that resolve() takes, such as "clcore:Queue.read"."""
    for module_name in PUBLIC_MODULES:
        module = import_module(module_name)
        for name in sorted(module.__all__):
            value = getattr(module, name)
            yield f"{module_name}:{name}", value
            if isinstance(value, type) and value.__name__ == name:
                for member in members_of(value):
                    yield f"{module_name}:{name}.{member}", getattr(value, member)
    for method in UFUNC_METHODS:
        yield f"clcore.array:add.{method}", getattr(xp.add, method)


def constructor_in_stub(cls):
    """A compiled class has no signature of its own, so its stub gives one."""
    stub = Path(cl.__file__).parents[1].joinpath(*cls.__module__.split(".")).with_suffix(".pyi")
    for node in ast.parse(stub.read_text("utf-8")).body:
        for method in node.body if getattr(node, "name", None) == cls.__name__ else ():
            if getattr(method, "name", None) in ("__init__", "__new__"):
                for each in ast.walk(method.args):
                    each.annotation = None
                return inspect.signature(eval(f"lambda {ast.unparse(method.args)}: 0").__get__(cls))
    return None


def parameters_of(value):
    """The parameters as a `def` would spell them, with "=" after those that may be left out."""
    if not is_our_callable(value) or isinstance(value, EnumType):
        return None
    is_compiled = isinstance(value, type) and not sys.modules[value.__module__].__file__.endswith(".py")
    try:
        signature = constructor_in_stub(value) if is_compiled else inspect.signature(value)
    except ValueError:  # An exception takes what Exception does.
        return None
    if signature is None:
        return None
    bare = [
        Parameter(each.name, each.kind, default=each.empty if each.default is each.empty else 0)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare))[1:-1].replace("=0", "=")


def draws_of(generator):
    """Integers, which every device draws alike."""
    draw = generator.integers if isinstance(generator, xp.random.Generator) else generator.randint
    return draw(0, 1 << 30, 5).tolist()


def pickles():
    """Each pickle by its name in the archive. A generator's name holds the values that it draws next."""
    for dtype in [*cl.default_device().summary.dtypes, "complex64", "complex128"]:
        host = np.arange(6).reshape(2, 3).astype(dtype)
        for protocol in (2, 5):
            yield f"arrays/{dtype} {protocol}", pickle.dumps(xp.asarray(host), protocol)
    for generator in (xp.random.default_rng(7), xp.random.RandomState(7), *xp.random.default_rng(7).spawn(1)):
        draws_of(generator)
        data = pickle.dumps(generator)
        yield f"generators/{type(generator).__name__} {draws_of(generator)}", data
    for name, value in public_objects():
        if is_our_callable(value):
            try:
                yield f"functions/{name}", pickle.dumps(value)
            except (pickle.PicklingError, TypeError, AttributeError):
                print(f"{name} cannot be pickled")


def record(folder):
    folder.mkdir()
    names = {name: parameters_of(value) for name, value in public_objects()}
    (folder / "names.json").write_text(json.dumps(names, indent=0) + "\n", "utf-8")
    with ZipFile(folder / "stored.zip", "w", ZIP_DEFLATED) as archive:
        for name, data in pickles():
            archive.writestr(name, data)
        for page, text in PAGES.items():
            if script := script_of(text):
                archive.writestr(f"pages/{page}", script)


if __name__ == "__main__":
    record(Path(__file__).with_name(sys.argv[1]))
