"""A call for each public function of scikit-image and scipy.ndimage, made from its parameters' names."""

import inspect
from importlib import import_module

import numpy as np
from scipy import ndimage
from skimage import color, data, feature, graph, measure, morphology, restoration, transform

MODULES = ["scipy.ndimage"] + [
    f"skimage.{name}"
    for name in (
        "color", "draw", "exposure", "feature", "filters", "filters.rank", "graph", "measure", "metrics",
        "morphology", "registration", "restoration", "segmentation", "transform", "util",
    )
]  # fmt: skip

BYTES = np.ascontiguousarray(data.coins()[20:148:4, 20:148:4])
GRAY = BYTES / 255
MASK = ndimage.binary_opening(BYTES > 130)
LABELS = measure.label(MASK).astype("int32")
RGB = data.astronaut()[40:296:8, 100:356:8] / 255
POINTS = np.array([[4.0, 5], [6, 25], [20, 28], [27, 14], [15, 3]])
KERNEL = np.arange(1.0, 10).reshape(3, 3) / 45
VOLUME = ndimage.gaussian_filter(np.pad(np.ones((4, 4, 4)), 3), 1)
HOUGH = transform.hough_line(MASK)
MESH = measure.marching_cubes(VOLUME)
SAMPLES = np.random.default_rng(0).random((40, 4))


def _each(names, value):
    return dict.fromkeys(names.split(), value)


# The value of a parameter that has no default. A function is tried with each of IMAGES for those not listed.
VALUES = {
    **_each("rgb hed hsv lab lab1 lch luv rgbcie stains xyz ycbcr ydbdr yiq ypbpr yuv", RGB),
    **_each("label label_image label_img label_field labels markers im_true s1", LABELS),
    **_each("im_test s2", LABELS.T.copy()),
    **_each("image0_mask mask", MASK),
    **_each("weights kernel psf template conv_matrix", KERNEL),
    **_each("coords points polygon verts snake", POINTS),
    **_each("r0 c0 r c sigma low_sigma R a b min_distance", 2),
    **_each("r1 c2 width height P bins", 8),
    **_each("c1 r2 size filter_size radius r_radius m n num_iter max_shapes n_points", 3),
    **_each("c_radius percentile angle rank", 5),
    **_each("shift zoom scale weight balance", 1.5),
    **_each("h low tolerance frequency thresh intensity", 0.3),
    **_each("high max new_value iterations connectivity max_shifts crop_width", 1),
    **_each("center start src seed_point", (5, 6)),
    **_each("stop end dst output_shape image_shape ar_shape shape", (20, 24)),
    **_each("factors block_shape window_shape", (4, 4)),
    **_each("footprint structure", morphology.disk(1)),
    **_each("descriptors descriptors1", SAMPLES),
    **_each("H_elems A_elems", feature.structure_tensor(GRAY)),
    **_each("int_image ii", transform.integral_image(GRAY)),
    **_each("mu nu", measure.moments_central(GRAY)),
    **_each("function func", np.mean),
    **_each("corners keypoints0 keypoints1", POINTS.astype(int)),
    "lab2": RGB[::-1].copy(),
    "rgba": color.gray2rgba(GRAY, GRAY.T),
    "image1_mask": MASK.T.copy(),
    "descriptors2": SAMPLES[::-1].copy(),
    "matrix": np.array([[0.9, 0.1, 1], [-0.1, 0.9, 2], [0, 0, 1]]),
    "coordinates": POINTS.T.copy(),
    "volume": VOLUME,
    "min": 0,
    "ndim": 2,
    "theta": np.arange(0.0, 180, 30),
    "denoise_function": restoration.denoise_tv_chambolle,
}
IMAGES = {"float": GRAY, "uint8": BYTES, "bool": MASK, "color": RGB}
SECOND_IMAGES = ("image1", "im2", "image_test", "moving_image", "reference")

# The arguments that the names do not give.
ARGUMENTS = {
    "active_contour": {"max_num_iter": 5},
    "adapted_rand_error": {"image_true": LABELS, "image_test": LABELS.T.copy()},
    "apply_parallel": {"function": np.sqrt, "chunks": 16},
    "calibrate_denoiser": {"denoise_parameters": {"weight": [0.1, 0.2]}},
    "chan_vese": {"max_num_iter": 5},
    "convert_colorspace": {"fromspace": "RGB", "tospace": "HSV"},
    "convolve1d": {"weights": KERNEL[0]},
    "corner_orientations": {"mask": morphology.octagon(3, 2)},
    "correlate1d": {"weights": KERNEL[0]},
    "cut_threshold": {"rag": graph.rag_mean_color(RGB, LABELS)},
    "cycle_spin": {"func": np.sqrt, "workers": 1},
    "daisy": {"radius": 6},
    "draw_haar_like_feature": {"feature_coord": feature.haar_like_feature_coord(2, 2)[0]},
    "estimate_transform": {"ttype": "affine", "src": POINTS, "dst": POINTS * 2 + 1},
    "filter_forward": {"impulse_response": lambda r, c: np.exp(-np.hypot(r, c))},
    "filter_inverse": {"impulse_response": lambda r, c: np.exp(-np.hypot(r, c))},
    "footprint_from_sequence": {"footprints": ((morphology.disk(1), 2),)},
    "frt2": {"a": BYTES[:7, :7].copy()},
    "ifrt2": {"a": transform.frt2(BYTES[:7, :7])},
    "generic_filter": {"size": 3},
    "generic_filter1d": {"function": lambda line, out: np.add(line[:-2], line[2:], out=out)},
    "generic_gradient_magnitude": {"derivative": ndimage.sobel},
    "generic_laplace": {"derivative2": ndimage.sobel},
    "geometric_transform": {"mapping": lambda place: tuple(each - 0.5 for each in place)},
    "graycomatrix": {"distances": np.array([1]), "angles": np.array([0.0])},
    "graycoprops": {"P": feature.graycomatrix(BYTES // 32, [1], [0], levels=8)},
    "hough_circle_peaks": {"hspaces": transform.hough_circle(MASK, [4, 5]), "radii": np.array([4, 5])},
    "hough_ellipse": {"image": feature.canny(GRAY[:16, :16])},
    "hough_line_peaks": dict(zip(("hspace", "angles", "dists"), HOUGH, strict=True)),
    "inpaint_biharmonic": {"mask": LABELS == 1},
    "label_points": {"coords": POINTS / 2},
    "labeled_comprehension": {"index": np.array([1, 2]), "out_dtype": float, "default": 0},
    "map_array": {"input_arr": LABELS, "input_vals": np.arange(3), "output_vals": np.array([0.5, 7, 9])},
    "mesh_surface_area": {"verts": MESH[0], "faces": MESH[1]},
    # These two take turns between two operators, from one call to the next, unless the count is even.
    **_each("morphological_chan_vese morphological_geodesic_active_contour", {"smoothing": 2}),
    "optical_flow_ilk": {"num_warp": 1},
    "optical_flow_tvl1": {"num_warp": 1, "num_iter": 2},
    "polygon": {"r": POINTS[:, 0].copy(), "c": POINTS[:, 1].copy()},
    "polygon_perimeter": {"r": POINTS[:, 0].copy(), "c": POINTS[:, 1].copy()},
    "radon": {"theta": VALUES["theta"]},
    "ransac": {"data": POINTS, "model_class": measure.LineModelND, "min_samples": 2, "residual_threshold": 9},
    "reconstruction": {"seed": GRAY - 0.1, "mask": GRAY},
    "rectangle": {"end": (9, 9)},
    "rectangle_perimeter": {"end": (9, 9)},
    "regionprops_table": {"intensity_image": GRAY, "properties": ("area", "intensity_mean", "centroid")},
    "richardson_lucy": {"num_iter": 3},
    "rolling_ball": {"radius": 3},
    "set_color": {"coords": (np.array([1, 2]), np.array([3, 4])), "color": 1},
    "slice_along_axes": {"slices": [(1, 9), (2, 7)]},
    "threshold_isodata": {"image": BYTES},
    "threshold_minimum": {"image": BYTES},
    "threshold_multiotsu": {"image": BYTES},
    "threshold_otsu": {"image": GRAY},
    "threshold_yen": {"image": GRAY},
    "unsupervised_wiener": {"user_params": {"max_num_iter": 20}},
    # Given bytes, which are no phases, this differs from run to run even on NumPy's arrays and with a seed.
    "unwrap_phase": {"image": GRAY * 3},
    "value_indices": {"arr": LABELS},
    "variation_of_information": {"image0": LABELS, "image1": LABELS.T.copy()},
    "warp": {"inverse_map": VALUES["matrix"]},
    "watershed": {"markers": LABELS},
    "wiener": {"impulse_response": lambda r, c: np.exp(-np.hypot(r, c))},
    **_each(
        "black_tophat grey_closing grey_dilation grey_erosion grey_opening maximum_filter median_filter "
        "minimum_filter morphological_gradient morphological_laplace percentile_filter rank_filter "
        "vectorized_filter white_tophat",
        {"size": 3},
    ),
}
# These take no array, draw on a screen, or take only a graph or a fitted model.
LEFT_OUT = {
    "central_pixel", "cut_normalized", "fisher_vector", "generate_binary_structure", "learn_gmm", "lookfor",
    "merge_hierarchical", "plot_matched_features", "show_rag", "try_all_threshold", "warp_coords", "window",
    "xyz_tristimulus_values",
}  # fmt: skip


def functions_of(module_name):
    module = import_module(module_name)
    found = {name: getattr(module, name) for name in module.__all__ if name not in LEFT_OUT}
    return {name: each for name, each in found.items() if callable(each) and not isinstance(each, type)}


def calls_of(name, function):
    """The arguments for each kind of image. NumPy's run shows which of them the function takes."""
    parameters = inspect.signature(function).parameters
    given = {key: value for key, value in ARGUMENTS.get(name, {}).items() if key in parameters}
    if "rng" in parameters:
        given["rng"] = 0
    needed = [
        each.name
        for each in parameters.values()
        if each.default is each.empty and each.name not in given and "*" not in str(each)
    ]
    for kind, image in IMAGES.items():
        images = {key: image[::-1].copy() if key in SECOND_IMAGES else image for key in needed}
        yield kind, {key: VALUES.get(key, images[key]) for key in needed} | given
        if VALUES.keys() >= set(needed):
            break
