"""The methods of Array that need not be compiled."""

from clcore.array.protocols import Protocols


class ArrayMethods(Protocols):
    __slots__ = ()
