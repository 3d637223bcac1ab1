"""Find and measure the coins in scikit-image's photograph, on the device.

    python examples/segmentation.py [-o segmentation.png]

With NumPy as `xp` and SciPy's `ndimage`, the same functions give the same results on the host.
"""

import argparse
import sys
from pathlib import Path

import skimage.data
from PIL import Image, ImageDraw

import clcore.array as xp
from clcore.scipy import ndimage

WIDEST_COIN = 71  # in pixels
CONTRAST = 40  # in grey levels above the background
LEAST_AREA = 500


def segment(image):
    """Number the coins from 1. Returns the labels and their count."""
    smooth = ndimage.median_filter(image, 3)
    bright = ndimage.white_tophat(smooth, WIDEST_COIN) > CONTRAST  # This removes the uneven light.
    solid = ndimage.binary_opening(ndimage.binary_fill_holes(bright), iterations=5)
    labels, count = ndimage.label(solid)
    areas = ndimage.sum_labels(solid, labels, xp.arange(count + 1))  # That of the background is 0.
    return ndimage.label(areas[labels] >= LEAST_AREA)


def measure(image, labels, count):
    """A column of numbers for each property, with a row for each coin."""
    index, inside = xp.arange(1, count + 1), labels > 0
    return {
        "area": ndimage.sum_labels(inside, labels, index),
        "radius": ndimage.maximum(ndimage.distance_transform_edt(inside), labels, index),
        "mean": ndimage.mean(image, labels, index),
        "deviation": ndimage.standard_deviation(image, labels, index),
    }


def tinted(image, labels):
    """The image in RGB, with a colour for each coin and a solid outline."""
    hues = xp.asarray([0.0, 2.1, 4.2]) + 2.4 * labels[..., None]
    colours = 150 + 105 * xp.cos(hues)
    inside = labels > 0
    outline = inside & ~ndimage.binary_erosion(inside, iterations=2)
    opacity = (0.35 * inside + 0.65 * outline)[..., None]
    return (opacity * colours + (1 - opacity) * image[..., None]).astype("uint8")


def main():
    parser = argparse.ArgumentParser(description="Segment and measure coins on an OpenCL device.")
    parser.add_argument("-o", "--output", type=Path, default="segmentation.png", help="default: %(default)s")
    output = parser.parse_args().output

    image = xp.asarray(skimage.data.coins())
    with xp.forbid_host_copies():
        labels, count = segment(image)
        columns = measure(image, labels, count)
        centres = ndimage.center_of_mass(labels > 0, labels, xp.arange(1, count + 1))
        both = xp.concatenate([xp.stack([image] * 3, axis=-1), tinted(image, labels)], axis=1)

    print(f"{count} coins\ncoin", *(f"{name:>9}" for name in ("row", "column", *columns)))
    picture = Image.fromarray(xp.to_numpy(both))
    draw = ImageDraw.Draw(picture)
    rows = zip(centres, *(column.tolist() for column in columns.values()), strict=True)
    for number, ((y, x), *values) in enumerate(rows, 1):
        print(f"{number:4}", *(f"{value:9.1f}" for value in (y, x, *values)))
        draw.text((image.shape[1] + x, y), str(number), anchor="mm", stroke_width=2, stroke_fill="black")
    try:
        picture.save(output, "PNG")
    except OSError as error:
        sys.exit(f"segmentation: cannot write {output}: {error.strerror or error}")
    print(f"Wrote {output}")


if __name__ == "__main__":
    main()
