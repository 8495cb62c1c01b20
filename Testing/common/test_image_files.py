"""Image files that ITK alone would misread or refuse."""

import struct

import numpy as np
import pytest
import SimpleITK

from LVCommon.errors import InputError
from LVCommon.files.images import index_to_lps, read_image, read_shape, voxels_of
from LVCommon.files.inputs import recorded_inputs

VOXELS = np.random.default_rng(0).integers(1, 999, (10, 4, 20, 24)).astype("<i2")
INDEX_TO_LPS = np.array([[1.5, 0, 0, 10], [0, 1.5, 0, 20], [0, 0, 8, 30], [0, 0, 0, 1]])
IN_RAS = "space: RAS\nspace directions: (-1.5,0,0) (0,-1.5,0) (0,0,8) none\nspace origin: (-10,-20,30)"


def nrrd_header(fields, sizes="24 20 4 10"):
    return f"NRRD0005\ntype: short\ndimension: 4\nsizes: {sizes}\nendian: little\nencoding: raw\n{fields}\n\n".encode()


def saved(path, compress=False):
    image = SimpleITK.GetImageFromArray(VOXELS, isVector=False)
    image.SetSpacing([1.5, 1.5, 8, 1])
    image.SetOrigin([10, 20, 30, 0])
    SimpleITK.WriteImage(image, path, compress)
    return path


def assert_is_the_image(path, matrix=INDEX_TO_LPS):
    image = read_image(path)
    assert index_to_lps(image) == pytest.approx(matrix, abs=1e-4)
    assert read_shape(path) == VOXELS.shape
    np.testing.assert_array_equal(voxels_of(image), VOXELS)


@pytest.mark.parametrize("name", ["cine.nii", "cine.nii.gz", "cine.nrrd", "cine.mha"])
def test_a_truncated_image_is_refused_with_one_message(tmp_path, capfd, name):
    path = saved(tmp_path / name)
    assert_is_the_image(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_image(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["cine.nii.gz", "cine.nrrd", "cine.mha"])
def test_damage_inside_compressed_voxels_is_noticed(tmp_path, name):
    content = bytearray(saved(tmp_path / name, compress=True).read_bytes())
    content[len(content) // 2] ^= 0xFF
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / name)


@pytest.mark.parametrize(
    "fields",
    [
        IN_RAS,
        f"kinds: space space space time\n{IN_RAS}",
        "space: right-anterior-superior-time\nspace origin: (-10,-20,30,0)\n"
        "space directions: (-1.5,0,0,0) (0,-1.5,0,0) (0,0,8,0) (0,0,0,80)",
        "space: LPS\nspace directions: (.15,0,0) (0,.15,0) (0,0,.8) none\nspace origin: (1,2,3)\n"
        'space units: "cm" "cm" "cm"',
        f'kinds: domain domain domain list\nunits: "" "" "" "s"\n{IN_RAS}\nspace units: "mm" "mm" "mm"',
    ],
    ids=["no kinds", "time as a kind", "time in the space", "centimeters", "seconds"],
)
def test_a_4d_nrrd_comes_in_lps_mm(tmp_path, fields):
    (tmp_path / "ciné 1.nrrd").write_bytes(nrrd_header(fields) + VOXELS.tobytes())
    assert_is_the_image(tmp_path / "ciné 1.nrrd")
    (tmp_path / "cine.nhdr").write_bytes(nrrd_header(f"{fields}\ndata file: ciné.raw"))
    (tmp_path / "ciné.raw").write_bytes(VOXELS.tobytes())
    assert_is_the_image(tmp_path / "cine.nhdr")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (f'{IN_RAS}\nspace units: "inch" "inch" "inch"', "millimeters"),
        (f'{IN_RAS}\nspace units: "mm" "mm" "cm"', "millimeters"),
        (IN_RAS.replace("(0,0,8)", "(8,8,0.01)"), "impossible"),
        (IN_RAS.replace("30", "1e308"), "damaged"),
    ],
)
def test_a_grid_that_cannot_be_placed_is_refused(tmp_path, fields, message):
    (tmp_path / "cine.nrrd").write_bytes(nrrd_header(fields) + VOXELS.tobytes())
    with pytest.raises(InputError, match=message):
        read_image(tmp_path / "cine.nrrd")


@pytest.mark.parametrize(("old", "new"), [(b"24 20 4", b"24 20 0"), (b"Matrix = 1 0 0 0 0", b"Matrix = 1 0 0 0 1e308")])
def test_a_metaimage_with_impossible_numbers_is_refused(tmp_path, old, new):
    path = saved(tmp_path / "cine.mha")
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize(("unit_code", "mm"), [(2, 1), (1, 1000), (3, 0.001)])
@pytest.mark.parametrize(("qform_code", "sform_code", "shear"), [(1, 0, 0), (0, 1, 0), (0, 2, 2), (1, 1, 2)])
def test_a_nifti_keeps_its_units_and_its_shear(tmp_path, capfd, unit_code, mm, qform_code, sform_code, shear):
    content = bytearray(saved(tmp_path / "cine.nii").read_bytes())
    content[123], content[252:256] = unit_code, struct.pack("<hh", qform_code, sform_code)
    pixdim, qoffset, srow = (np.frombuffer(content, "<f4", count, at) for at, count in ((80, 3), (268, 3), (280, 12)))
    srow[2] = -shear
    for lengths in (pixdim, qoffset, srow):
        lengths /= mm
    (tmp_path / "cine.nii").write_bytes(content)
    expected = INDEX_TO_LPS.copy()
    expected[0, 2] = shear
    assert_is_the_image(tmp_path / "cine.nii", expected)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["cine.nii.gz", "cine.nrrd", "cine.nhdr", "cine.mha", "cine.mhd", "cine.hdr"])
def test_itk_is_given_only_plain_paths_and_every_file_is_known_as_input(tmp_path, monkeypatch, name):
    (tmp_path / "plain").mkdir()
    saved(tmp_path / "plain" / name)
    folder, given = (tmp_path / "plain").rename(tmp_path / "Müller 心%20data"), []
    name_file = SimpleITK.ImageFileReader.SetFileName
    monkeypatch.setattr(
        SimpleITK.ImageFileReader, "SetFileName", lambda reader, path: given.append(path) or name_file(reader, path)
    )
    with recorded_inputs() as inputs:
        assert_is_the_image(folder / name)
    assert inputs == set(folder.iterdir())
    assert set(given) == {name.replace("cine", "image")}


@pytest.mark.parametrize("data", ["t%02d.raw 0 9 1", "LIST\n" + "\n".join(f"t{t:02d}.raw" for t in range(10))])
def test_a_header_may_name_a_file_for_each_frame(tmp_path, data):
    (folder := tmp_path / "my%20data").mkdir()
    for frame, voxels in enumerate(VOXELS):
        (folder / f"t{frame:02d}.raw").write_bytes(voxels.tobytes())
    (folder / "cine.nhdr").write_bytes(nrrd_header(f"{IN_RAS}\ndata file: {data}")[:-1])
    with recorded_inputs() as inputs:
        assert_is_the_image(folder / "cine.nhdr")
    assert inputs == set(folder.iterdir())


def test_labels_that_were_stored_with_a_slope_are_whole_again(tmp_path):
    labels = VOXELS[0] % 4
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.rint(labels * (32767 / 3)).astype("i2")), tmp_path / "s.nii")
    content = bytearray((tmp_path / "s.nii").read_bytes())
    for slope, expected in ((3 / 32767, labels), (1 / 32767, pytest.approx(labels / 3, abs=1e-3))):
        struct.pack_into("<f", content, 112, slope)
        (tmp_path / "s.nii").write_bytes(content)
        assert np.all(voxels_of(read_image(tmp_path / "s.nii")) == expected)
