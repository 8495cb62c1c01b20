"""Image files that ITK alone would misread or refuse."""

import numpy as np
import pytest
import SimpleITK

from LVCommon.errors import InputError
from LVCommon.files.images import index_to_lps, read_image

VOXELS = np.random.default_rng(0).integers(1, 999, (10, 4, 20, 24)).astype("<i2")
INDEX_TO_LPS = np.array([[1.5, 0, 0, 10], [0, 1.5, 0, 20], [0, 0, 8, 30], [0, 0, 0, 1]])
IN_RAS = "space: RAS\nspace directions: (-1.5,0,0) (0,-1.5,0) (0,0,8) none\nspace origin: (-10,-20,30)"


@pytest.mark.parametrize("name", ["cine.nii", "cine.nii.gz", "cine.nrrd"])
def test_a_truncated_image_is_refused(tmp_path, name):
    path = tmp_path / name
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOXELS, isVector=False), path)
    assert read_image(path).GetSize() == VOXELS.shape[::-1]
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize(
    "fields",
    [
        IN_RAS,
        f"kinds: space space space time\n{IN_RAS}",
        "space: right-anterior-superior-time\nspace origin: (-10,-20,30,0)\n"
        "space directions: (-1.5,0,0,0) (0,-1.5,0,0) (0,0,8,0) (0,0,0,80)",
    ],
    ids=["no kinds", "time as a kind", "time in the space"],
)
def test_a_4d_nrrd_comes_in_lps(tmp_path, fields):
    header = f"NRRD0005\ntype: short\ndimension: 4\nsizes: 24 20 4 10\nendian: little\nencoding: raw\n{fields}\n\n"
    (tmp_path / "cine.nrrd").write_bytes(header.encode() + VOXELS.tobytes())
    image = read_image(tmp_path / "cine.nrrd")
    voxels = SimpleITK.GetArrayFromImage(image)
    assert index_to_lps(image) == pytest.approx(INDEX_TO_LPS)
    np.testing.assert_array_equal(voxels if image.GetDimension() == 4 else np.moveaxis(voxels, -1, 0), VOXELS)
