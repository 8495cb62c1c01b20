"""The network's arithmetic, its files, and training one."""

import numpy as np
import pytest
from scipy.ndimage import correlate

from LVCommon.convolution import convolve, transform_kernel
from LVCommon.errors import InputError
from LVCommon.files.volumes import write_volume
from LVCommon.network import Network
from LVCommon.volume import Volume
from LVDeformationLib.cli.main import main
from LVDeformationLib.files.labelled import read_labelled_stacks
from LVDeformationLib.files.pdm import SHIPPED_PDM
from LVDeformationLib.files.segmenter import read_segmenter, write_segmenter
from LVDeformationLib.segmentation.segmenter import CAVITY, WALL, Segmenter, shipped_segmenter
from LVDeformationLib.training.cine_segmenter import draw_example, simulated_stacks

CHOSEN = {"cavity": "1", "wall": "2", "rv": "3"}
OPTIONS = [word for role, label in CHOSEN.items() for word in (f"--{role}-segment", label)]


@pytest.fixture(scope="module")
def stack():
    return simulated_stacks(1)[0]


@pytest.fixture
def labelled(stack, tmp_path):
    """Stored with the slices along the first axis, and other label numbers."""
    grid = np.diag([10, 1.4, 1.4, 1])
    write_volume(tmp_path / "heart.nrrd", Volume(np.moveaxis(stack.images, 0, 2), grid))
    write_volume(tmp_path / "heart_gt.nii.gz", Volume(np.moveaxis((4 - stack.labels) % 4, 0, 2), grid))
    return tmp_path


def test_the_convolution_is_scipy_s():
    rng = np.random.default_rng(0)
    features, kernel, bias = (rng.standard_normal(shape, np.float32) for shape in ((2, 5, 7, 3), (3, 3, 3, 4), 4))
    plain = [correlate(features, kernel[None, ..., out], mode="constant")[..., 1] for out in range(4)]
    found = np.moveaxis(convolve(np.moveaxis(features, 0, 2), transform_kernel(kernel), bias), 2, 0)
    assert found == pytest.approx(np.maximum(np.stack(plain, -1) + bias, 0), abs=1e-4)


def test_a_segmenter_comes_back_from_its_file_and_other_files_are_refused(tmp_path):
    shipped, path = shipped_segmenter(), tmp_path / "own.npz"
    write_segmenter(path, shipped)
    images = np.random.default_rng(0).standard_normal((1, 96, 96))
    assert read_segmenter(path).network.probabilities(images) == pytest.approx(shipped.network.probabilities(images))
    assert "CC BY-NC-SA" in " ".join(read_segmenter(path).provenance)
    write_segmenter(path, Segmenter(Network(shipped.network.layers[:-2])))
    for wrong, cause in ((path, "no usable network"), (SHIPPED_PDM, "not an LVMotion segmenter")):
        with pytest.raises(InputError, match=cause):
            read_segmenter(wrong)


def test_labels_are_read_beside_their_images(stack, labelled):
    (read,) = read_labelled_stacks([labelled], CHOSEN)
    assert np.array_equal(read.labels, stack.labels)
    assert np.array_equal(read.images, stack.images)
    (labelled / "heart.nrrd").unlink()
    with pytest.raises(InputError, match="no image of the same name"):
        read_labelled_stacks([labelled], CHOSEN)


def test_varied_examples_keep_their_labels_on_the_picture(stack):
    rng, contrasts = np.random.default_rng(0), []
    for _ in range(40):
        image, fractions = draw_example(stack, 4, rng)
        assert np.isfinite(image).all()
        assert fractions.sum(axis=0) == pytest.approx(1, abs=1e-5)
        if fractions[CAVITY].sum() > 100:
            contrasts.append(np.average(image, weights=fractions[CAVITY]) - np.average(image, weights=fractions[WALL]))
    assert min(contrasts) > 0.3


@pytest.mark.parametrize(("grid", "channels"), [((16, 24), 1), ((16, 8), 5), ((8, 16, 24), 2)])
def test_the_numpy_network_is_the_trained_one(grid, channels):
    torch = pytest.importorskip("torch")
    from LVCommon.network_training import UNet

    model = UNet((4, 6, 8), 3, channels, len(grid))
    images = torch.randn(3, *grid, channels, generator=torch.Generator().manual_seed(0))
    model(images)  # Gives the batch normalization something to fold.
    found = model.folded().probabilities(images.numpy())
    assert found == pytest.approx(model(images).softmax(1).detach().numpy(), abs=1e-5)


def test_the_command_trains_a_segmenter_that_finds_the_cavity(stack, labelled):
    pytest.importorskip("torch")
    out = labelled / "own.npz"
    assert (
        main(["segmenter", "train", str(labelled), *OPTIONS, "--steps", "80", "--credit", "Ours.", "--out", str(out)])
        == 0
    )
    segmenter, (image, fractions) = read_segmenter(out), draw_example(stack, 4, np.random.default_rng(2))
    found = segmenter.network.probabilities(image[None])[0, CAVITY] > 0.5
    assert 2 * fractions[CAVITY][found].sum() / (found.sum() + fractions[CAVITY].sum()) > 0.8
    assert segmenter.provenance[-1] == "Ours."
