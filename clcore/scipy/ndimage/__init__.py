"""Filters, morphology, measurements and interpolation of images, as in scipy.ndimage."""

from functools import partial

from clcore.scipy._missing import missing
from clcore.scipy.ndimage._distances import distance_transform_edt
from clcore.scipy.ndimage._interpolation import affine_transform, map_coordinates, rotate, shift, zoom
from clcore.scipy.ndimage._labelling import label
from clcore.scipy.ndimage._measurements import (
    center_of_mass,
    extrema,
    find_objects,
    histogram,
    maximum,
    maximum_position,
    mean,
    median,
    minimum,
    minimum_position,
    standard_deviation,
    sum_labels,
    variance,
)
from clcore.scipy.ndimage._measurements import sum_labels as sum
from clcore.scipy.ndimage._splines import spline_filter, spline_filter1d

__all__ = [
    "affine_transform",
    "center_of_mass",
    "distance_transform_edt",
    "extrema",
    "find_objects",
    "histogram",
    "label",
    "map_coordinates",
    "maximum",
    "maximum_position",
    "mean",
    "median",
    "minimum",
    "minimum_position",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "standard_deviation",
    "sum",
    "sum_labels",
    "variance",
    "zoom",
]
__getattr__ = partial(missing, __name__)
