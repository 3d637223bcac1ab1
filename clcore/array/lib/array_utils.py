"""NumPy's own checks of axis arguments. byte_bounds() is for host arrays, which have addresses."""

from numpy.lib.array_utils import byte_bounds, normalize_axis_index, normalize_axis_tuple

__all__ = ["byte_bounds", "normalize_axis_index", "normalize_axis_tuple"]
