"""What the compiled core needs from the Python code that is built on it.

The core imports nothing above itself. In clcore/array, methods.py and _slow_paths.py fill these in.
"""

from types import SimpleNamespace


class Methods:
    """A base of Array, which receives the methods that are written in Python."""

    __slots__ = ()


# The functions for unusual calls, such as advanced indices, ufuncs with options and new pairs of dtypes.
slow_paths = SimpleNamespace()
