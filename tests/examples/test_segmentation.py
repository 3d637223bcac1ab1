import importlib.util
import sys
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from scipy import ndimage

import clcore.array as xp

spec = importlib.util.spec_from_file_location(
    "segmentation", Path(__file__).parents[2] / "examples/segmentation.py"
)
segmentation = importlib.util.module_from_spec(spec)
spec.loader.exec_module(segmentation)


def test_it_agrees_with_scipy_and_draws_the_coins(monkeypatch, tmp_path, capsys):
    coins, path = skimage.data.coins(), tmp_path / "coins.png"
    with xp.forbid_host_copies():
        labels, count = segmentation.segment(xp.asarray(coins))
        columns = segmentation.measure(xp.asarray(coins), labels, count)
    monkeypatch.setattr(sys, "argv", ["segmentation.py", "-o", str(path)])
    segmentation.main()

    monkeypatch.setattr(segmentation, "xp", np)
    monkeypatch.setattr(segmentation, "ndimage", ndimage)
    expected, expected_count = segmentation.segment(coins)
    assert count == expected_count == 24
    np.testing.assert_array_equal(xp.to_numpy(labels), expected)
    for name, column in segmentation.measure(coins, expected, count).items():
        np.testing.assert_allclose(xp.to_numpy(columns[name]), column, rtol=1e-5)
    table = np.loadtxt(capsys.readouterr().out.splitlines()[2:-1])
    centres = ndimage.center_of_mass(expected > 0, expected, range(1, 25))
    np.testing.assert_allclose(table[:, 1:3], centres, atol=0.051)

    before, after = np.hsplit(np.asarray(Image.open(path)), 2)
    np.testing.assert_array_equal(before[..., 0], coins)
    np.testing.assert_array_equal(after[expected == 0], before[expected == 0])
    assert (after != before).any(axis=-1)[expected > 0].mean() > 0.99
