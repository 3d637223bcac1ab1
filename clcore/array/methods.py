"""The methods of Array that need not be compiled."""


class ArrayMethods:
    __slots__ = ()
