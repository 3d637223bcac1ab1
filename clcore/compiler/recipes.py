"""The kernel of each spec, through a disk cache keyed on the recipe: spec, target and generator's code.

A hit skips the IR and the renderer. It gives the whole program in which the kernel was first built, since
that is the text which the cache of binaries knows, whether clcore's or the driver's. So a program has one
entry with its source, and each recipe has an entry that names a program's and a position in it.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from clcore import codegen, ir
from clcore.compiler import build
from clcore.ir import fingerprint
from clcore.runtime import log
from clcore.runtime.build import cache
from clcore.runtime.errors import BuildError
from clcore.schedule.plans import KernelSpec

if TYPE_CHECKING:
    from clcore.runtime.context import Context
    from clcore.runtime.kernel import Kernel

# The name of a program's entry, and a kernel's position in that program.
Address: TypeAlias = tuple[str, int]

_FORMAT = 1
_ATOMS = frozenset({type(None), bool, int, float, str, bytes, ir.DType})


def _described(value: Any) -> str:
    """Text that differs for any two values. Raises TypeError if the fingerprint does not cover the value."""
    kind = type(value)
    if kind in _ATOMS:
        return repr(value)
    if kind is not tuple and kind.__module__ not in fingerprint.sealed:
        raise TypeError(f"{kind.__name__} is not plain data")
    if not isinstance(value, tuple):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    return f"{kind.__module__}.{kind.__qualname__}({','.join(map(_described, value))})"


@lru_cache(8)
def _setting(generator: str, drivers: tuple[str, ...], target: codegen.Target) -> str:
    """The part of a recipe that all of a planner's specs share."""
    return _described((_FORMAT, generator, drivers, target))


def _name_for(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest() + cache.RECIPE


class Recipes:
    """Finds or builds the kernels of specs for one context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # After an update of the driver no binary is left, and it is better to build only the kernels in use.
        self._drivers = tuple([device.driver_version for device in context.devices])
        self._addresses: dict[Kernel, Address] = {}

    def _keys(self, specs: Iterable[KernelSpec], target: codegen.Target) -> dict[KernelSpec, str]:
        """The names of the specs' entries. A spec that depends on other code than clcore's has none."""
        generator, found = fingerprint.fingerprint(), {}
        if not generator or "ir" in log.debugged:
            return {}
        for spec in specs:
            try:
                found[spec] = _name_for(_setting(generator, self._drivers, target) + _described(spec))
            except TypeError as error:
                log.debug("source", "cannot cache the recipe of %s: %s", spec, error)
        return found

    def load(self, specs: Iterable[KernelSpec], target: codegen.Target) -> dict[KernelSpec, Kernel]:
        """The kernels that the disk cache has."""
        keys = self._keys(specs, target)
        return {spec: kernel for spec, key in keys.items() if (kernel := self._load(key)) is not None}

    def _load(self, key: str) -> Kernel | None:
        if (body := cache.read(key)) is None:
            return None
        name, position = json.loads(body)
        if self._context._kept((name, position)) is None and (body := cache.read(name)) is not None:
            try:
                self._keep(name, build.build_source(self._context, codegen.Source(*json.loads(body))))
            except BuildError:  # The others in its program may be at fault.
                return None
        kernel: Kernel | None = self._context._kept((name, position))
        return kernel

    def _keep(self, name: str, kernels: list[Kernel]) -> None:
        for position, kernel in enumerate(kernels):
            self._addresses[kernel] = name, position
            self._context._keep((name, position), kernel)

    def build(
        self, missing: Mapping[KernelSpec, ir.Kernel], target: codegen.Target
    ) -> dict[KernelSpec, Kernel]:
        """Build specs from their IR as one program, and store their recipes."""
        keys = self._keys(missing, target)

        def store_program(source: codegen.Source, kernels: list[Kernel]) -> None:
            if keys:
                body = json.dumps(source)
                cache.write(name := _name_for(body), body.encode())
                self._keep(name, kernels)

        kernels = build.compile_new(self._context, list(missing.values()), target, False, store_program)
        built = dict(zip(missing, kernels, strict=True))
        for spec, key in keys.items():
            if address := self._addresses.get(built[spec]):
                cache.write(key, json.dumps(address).encode())
        return built
