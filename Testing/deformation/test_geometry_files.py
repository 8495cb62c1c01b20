"""Geometry, markers and markups as users save them, and as they get damaged."""

import contextlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.data import get_testdata_file
from vtkmodules.vtkFiltersCore import vtkAppendFilter
from vtkmodules.vtkIOGeometry import vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter, vtkUnstructuredGridWriter
from vtkmodules.vtkIOPLY import vtkPLYWriter

from LVCommon.errors import InputError
from LVCommon.files.results import write_surfaces
from LVCommon.files.volumes import write_volume
from LVCommon.frames import flip_lps_ras
from LVCommon.surfaces import to_polydata
from LVCommon.volume import Volume
from LVDeformationLib.files.geometry import read_geometry
from LVDeformationLib.files.markers import read_markers, write_markers
from LVDeformationLib.files.markups import read_markups
from LVDeformationLib.files.surfaces import read_surface
from LVDeformationLib.study.geometry import kind_in, side_in
from LVDeformationLib.ventricle.fit import fit_ventricle
from Testing.deformation.test_geometry_fit import EXACT, TRUTH, assert_is_truth, masks
from Testing.phantoms.small_study import markers

TABLE = "kind,l,p,s,time_ms\nendo,1.5,2,3,\nepi,4,5,6,\nrv,7,8,9,\nendo,1,1,1,350\n"
MARKERS = "label,time_ms,l,p,s,normal_l,normal_p,normal_s\nb,0,4,5,6,,,\na,40,1.5,2,3,0,2,0\na,0,1,2,3,0,2,0\n"
FCSV = (
    "# Markups fiducial file version = 5.6\n# CoordinateSystem = RAS\n"
    "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
    '1,-1.5,-2,3,0,0,0,1,1,1,0,"endo, Ü",,,2,0\n2,,,,0,0,0,1,1,1,0,epi,,,0,0\n3,0,0,0,0,0,0,1,1,1,0,rv,,,0,0\n'
)
GUIDE_POINTS = "x\ty\tz\tcontour type\tframeID\tweight\ttime frame\n" + "".join(
    f"{x}\t{y}\t{z}\t{kind}\t{view}\t1.0\t{frame}\n"
    for x, y, z, kind, view, frame in [
        (1.5, 2, 3, "SAX_LV_ENDOCARDIAL", 2, 4),
        (4, 5, 6, "SAX_RV_SEPTUM", 2, 4),
        (9, 9, 9, "LAX_RV_SEPTUM", 11, 4),
        (0, 0, 0, "MITRAL_VALVE", 7, 1.0),
        (90, 0, 0, "APEX_POINT", 7, 4),
        (40, 30, 0, "RV_INSERT", 2, 4),
        (0, 20, -40, "PULMONARY_VALVE", 11, 4),
    ]
)


def markups_json(points, **keys):
    return json.dumps({"@schema": "markups-schema-v1.0.3.json#", "markups": [{"controlPoints": points, **keys}]})


MRK = markups_json(
    [
        {"label": "F-1", "position": [-1.5, -2, 3]},
        {"label": "F-2", "position": [0, 0, 0], "positionStatus": "undefined"},
    ],
    coordinateSystem="RAS",
    coordinateUnits=["mm", "UCUM", "millimeter"],
)


def saved(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder / name


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.csv", TABLE),
        ("g.csv", "\ufeffMy study\r\n\r\nS ; Kind ;R;A;note\r\n;;;;\r\n3; Endo ;-1,5;-2;x\r\n"),
        ("géométrie.txt", "kind\tl\tp\ts\nEndocardium\t1.5\t2\t3\n"),
        ("points.fcsv", FCSV),
        ("LV_endo.mrk.json", MRK),
        ("F.mrk.json", markups_json([{"label": "endo-1", "position": [1500, 2000, 3000]}], coordinateUnits="um")),
        ("GPFile_004.txt", GUIDE_POINTS),
        ("GPFile_004.txt", GUIDE_POINTS.replace("contour type\tframeID\tweight\ttime frame", "a\tb\tc\td")),
        *(
            ("F.mrk.json", markups_json([{"label": "endo-1", "position": [1.5, 2, 3]}], coordinateUnits=shown))
            for shown in ("cm", "m", "\N{MICRO SIGN}m")
        ),
    ],
)
def test_every_form_gives_the_same_point(tmp_path, name, text):
    assert read_geometry([saved(tmp_path, name, text)]).moments[0].endo.tolist() == [[1.5, 2, 3]]


def test_rows_with_a_time_are_another_moment(tmp_path):
    moments = read_geometry([saved(tmp_path, "g.csv", TABLE)]).moments
    assert [(each.time_ms, len(each.endo), len(each.rv)) for each in moments] == [(None, 1, 1), (350, 1, 0)]


def test_guide_points_are_one_frame_whose_septum_counts_only_in_views_of_the_lv(tmp_path):
    saved(tmp_path, "GPFile_004.txt", GUIDE_POINTS)
    (borders,) = read_geometry([tmp_path]).moments
    assert (borders.frame, borders.epi.tolist(), len(borders.base)) == (4, [[4, 5, 6]], 1)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("LVEndo_3", "endo"),
        ("RV insertion", "rv"),
        ("epi-apex", "epi"),
        ("Mitral 2", "base"),
        ("MV insertion", "base"),
        ("RVOT", None),
        ("curve", None),
        ("baseline", None),
    ],
)
def test_names_say_their_kind(name, kind):
    assert kind_in(name) == kind


@pytest.mark.parametrize(
    ("name", "side"),
    [
        ("RVAnt", "anterior"),
        ("posterior insertion", "inferior"),
        ("LVOT", "anterior"),
        ("ant-inf", None),
        ("infarct", None),
    ],
)
def test_names_say_their_side(name, side):
    assert side_in(name) == side


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.csv", TABLE.replace("epi", "outer"), "line 3: 'outer' is no kind"),
        ("g.csv", TABLE.replace("1.5", "NaN"), "not a number"),
        ("g.csv", TABLE.replace("l,p,s", "x,y,z"), "l,p,s or r,a,s"),
        ("F.mrk.json", MRK, "does not say what it marks"),
        ("endo.mrk.json", MRK[:-20], "truncated"),
        ("endo.mrk.json", MRK.replace("v1.0.3", "v2.0.0"), "newer"),
        ("endo.mrk.json", MRK.replace("-1.5", "NaN"), "NaN"),
        ("endo.mrk.json", markups_json([]), "no placed points"),
        ("endo.fcsv", FCSV.replace("RAS", "2"), "coordinate system"),
        ("endo.vtp", "<VTKFile", "told apart by name"),
        ("s.seg.nrrd", "NRRD0004\n", "truncated"),
    ],
)
def test_unusable_geometry_is_refused_with_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read_geometry([saved(tmp_path, name, text)])


def test_markers_come_sorted_with_unit_normals_and_without_missing_frames(tmp_path):
    found = read_markers(saved(tmp_path, "m.csv", MARKERS + "a,80,,,,,,\na,0,1,2,3,0,2,0\n"))
    assert (found.label.tolist(), found.time_ms.tolist()) == (["a", "a", "b"], [0, 40, 0])
    assert found.normal.tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 0]]


def test_a_marker_in_two_places_at_once_is_refused(tmp_path):
    with pytest.raises(InputError, match="'a' is in two places at 40 ms"):
        read_markers(saved(tmp_path, "m.csv", MARKERS + "a,40,9,9,9,,,\n"))


@pytest.mark.parametrize(("rows", "message"), [(20_001, "20,000 markers"), (501_000, "500,000 rows")])
def test_too_many_markers_are_refused_before_their_numbers_are_read(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read_markers(saved(tmp_path, "m.csv", "label,time_ms,l,p,s\n" + "\n".join(map(str, range(rows)))))


def test_markers_survive_writing_whatever_their_labels(tmp_path):
    some = markers([0.0]).select(np.arange(3))
    some = type(some)(position=some.position, label=["=1+1", "a,b", "心"], pinned=[True, False, False], sd_mm=0.4)
    write_markers(tmp_path / "m.csv", some)
    again = read_markers(tmp_path / "m.csv")
    assert (again.label.tolist(), again.pinned.tolist()) == (some.label.tolist(), some.pinned.tolist())
    assert np.allclose(again.position, some.position)
    assert again.sd_mm.tolist() == [0.4] * 3


def label_map(spacing):
    cavity, wall, rv = masks(np.array(spacing, float))
    return Volume((7 * cavity.voxels + wall.voxels + 2 * rv.voxels).astype("u1"), rv.index_to_lps)


def write_layers(path, labels):
    """The label map in the file `labels` as Slicer saves segments that overlap."""
    image = SimpleITK.ReadImage(labels)
    layers = SimpleITK.Compose(image == 7, (image == 1) + 5 * (image == 2))
    for number, values in enumerate([("Höhle", 0, 1), ("Wall", 1, 1), ("RV", 1, 5)]):
        for key, value in zip(("Name", "Layer", "LabelValue"), values, strict=True):
            layers.SetMetaData(f"Segment{number}_{key}", str(value))
    SimpleITK.WriteImage(layers, path)


def test_segments_are_chosen_by_name_or_number_and_never_assumed(tmp_path):
    write_volume(tmp_path / "s.nii.gz", label_map([2, 2, 8]))
    by_number = read_geometry([tmp_path / "s.nii.gz"], "7", "1", "2").moments[0]
    assert_is_truth(fit_ventricle(by_number).ventricle, 2.0, 0.05)
    write_layers(tmp_path / "s.seg.nrrd", tmp_path / "s.nii.gz")
    by_name = read_geometry([tmp_path / "s.seg.nrrd"], "höhle", "wall", "RV").moments[0]
    assert by_name.endo.mean(axis=0) == pytest.approx(by_number.endo.mean(axis=0), abs=1e-3)
    with pytest.raises(InputError, match=r"has 'Höhle', 'Wall', 'RV'.*--cavity-segment"):
        read_geometry([tmp_path / "s.seg.nrrd"])


@pytest.fixture(scope="module")
def coarse(tmp_path_factory):
    """A folder with a coarse label map, and the same as layers."""
    folder = tmp_path_factory.mktemp("coarse")
    write_volume(folder / "s.nrrd", label_map([5, 5, 8]))
    write_layers(folder / "s.seg.nrrd", folder / "s.nrrd")
    return folder


@pytest.mark.parametrize(
    ("name", "join"), [("beat.nii.gz", SimpleITK.JoinSeries), ("beat.seq.nrrd", SimpleITK.Compose)]
)
def test_a_4d_label_map_gives_borders_on_the_frames_that_have_labels(coarse, name, join):
    labels = SimpleITK.ReadImage(coarse / "s.nrrd")
    SimpleITK.WriteImage(join([0 * labels, labels, 0 * labels, labels * (labels != 2)]), coarse / name)
    (single,), moments = (read_geometry([coarse / each], "7", "1", "2").moments for each in ("s.nrrd", name))
    assert [(moment.frame, len(moment.rv)) for moment in moments] == [(1, len(single.rv)), (3, 0)]
    assert moments[1].endo.mean(axis=0) == pytest.approx(single.endo.mean(axis=0), abs=1e-3)


def test_two_segmentations_are_not_pooled_into_one_shape(coarse):
    with pytest.raises(InputError, match="one 4D label map"):
        read_geometry([coarse / "s.nrrd", coarse / "s.seg.nrrd"], "7", "1", "2")


@settings(max_examples=60)
@given(st.floats(0, 1), st.sampled_from([b"", b"0", b"-1", b"9" * 11, b"nan", b"1e308", b"none", b"\xff", b"\n", b"2"]))
def test_a_damaged_segmentation_header_gives_finite_points_or_one_message(coarse, place, junk):
    content = (coarse / "s.seg.nrrd").read_bytes()
    words = list(re.compile(rb"[\w.+-]+").finditer(content, content.index(b"type:"), content.index(b"\n\n")))
    start, end = words[int(place * (len(words) - 1))].span()
    (coarse / "bad.seg.nrrd").write_bytes(content[:start] + junk + content[end:])
    with contextlib.suppress(InputError):
        assert np.isfinite(read_geometry([coarse / "bad.seg.nrrd"], "Höhle", "Wall").moments[0].endo).all()


def write_surface(path, vertices, faces, comment, binary):
    if path.suffix == ".obj":
        rows = [
            f"# {comment}",
            *("v {} {} {}".format(*row) for row in vertices),
            *("f {} {} {}".format(*row) for row in faces + 1),
        ]
        path.write_text("\n".join(rows))
        return
    writer = {".vtk": vtkPolyDataWriter, ".stl": vtkSTLWriter, ".ply": vtkPLYWriter}[path.suffix](file_name=str(path))
    (writer.AddComment if path.suffix == ".ply" else writer.SetHeader)(comment)
    (writer.SetFileTypeToBinary if binary else writer.SetFileTypeToASCII)()
    writer.SetInputData(to_polydata(vertices, faces))
    writer.Write()


@pytest.mark.parametrize(
    ("suffix", "binary"),
    [(".obj", False), *((each, binary) for each in (".vtk", ".stl", ".ply") for binary in (False, True))],
)
def test_each_surface_format_comes_in_lps_or_is_refused_if_cut(tmp_path, capfd, suffix, binary):
    (vertices, faces), path = TRUTH.surface(0.0), tmp_path / f"endo{suffix}"
    for comment, stored in (("Mine", vertices), ("3D Slicer output. SPACE=RAS", flip_lps_ras(vertices))):
        write_surface(path, stored, faces, comment, binary)
        points, triangles = read_surface(path)
        np.testing.assert_allclose(points[triangles].mean(axis=(0, 1)), vertices[faces].mean(axis=(0, 1)), atol=0.2)
    content = path.read_bytes()
    for length in (30, len(content) // 3, len(content) * 9 // 10):
        path.write_bytes(content[:length].rstrip())
        with pytest.raises(InputError, match="truncated"):
            read_surface(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("face", ["3 0 1 7", "4 0 1 2 -9", "2 0 1"])
def test_a_surface_with_impossible_faces_is_refused(tmp_path, face):
    vertices = "element vertex 3\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat ascii 1.0\n{vertices}element face 1\nproperty list uchar int vertex_indices\nend_header\n"
    with pytest.raises(InputError, match="not a surface"):
        read_surface(saved(tmp_path, "endo.ply", f"{header}0 0 0\n1 0 0\n0 1 0\n{face}\n"))


def test_surface_models_are_lps_unless_they_say_ras(tmp_path):
    vertices, faces = TRUTH.surface(0.0)
    write_surfaces(tmp_path, "endo", vertices[None], faces)
    writer = vtkSTLWriter(file_name=str(tmp_path / "epi.stl"), header="3D Slicer output. SPACE=RAS")
    writer.SetInputData(to_polydata(flip_lps_ras(TRUTH.surface(1.0)[0]), faces))
    writer.Write()
    rv = saved(tmp_path, "rv.csv", "kind,l,p,s\nrv,{},{},{}".format(*EXACT.rv.mean(axis=0)))
    paths = [tmp_path / "surfaces/endo_000.vtp", tmp_path / "epi.stl", rv]
    assert_is_truth(fit_ventricle(read_geometry(paths).moments[0]).ventricle)
    paths[0].write_bytes(paths[0].read_bytes()[:900])
    with pytest.raises(InputError, match="truncated"):
        read_geometry(paths)


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("slicer/L1.fcsv", [-43.3769, -23.1343, 0]),
        ("slicermorph/4074_S_lm1.fcsv", [-10.23216, -3.71826, 6.69549]),
        ("slicermorph/Gorilla_template_LM1.fcsv", [-111.987, -312.757, -148.078]),
    ],
)
def test_markups_of_several_slicer_versions(outside_data, name, first):
    assert read_markups(outside_data / "slicer-files" / name)[0].points[0] == pytest.approx(first, abs=1e-4)


def test_every_slicer_sample_can_be_read(outside_data):
    for path in (outside_data / "slicer-files").glob("*/*"):
        if path.name.endswith(".seg.nrrd"):
            with pytest.raises(InputError, match="'ribs'"):
                read_geometry([path])
        elif path.suffix in (".fcsv", ".json"):
            assert len(read_markups(path)[0].points) > 1, path.name


JUNK = st.sampled_from(["", ",", "\n", '"', "\t", "\0", "[", "{", "null", "1e999", "-1", "9" * 30, "#", "[]", "é"])


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([("g.csv", TABLE), ("m.csv", MARKERS), ("p.fcsv", FCSV), ("endo.json", MRK), ("GP", GUIDE_POINTS)]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), JUNK), min_size=1, max_size=3),
)
def test_damaged_text_gives_finite_points_or_one_message(tmp_path_factory, sample, edits):
    name, text = sample
    for place, length, junk in edits:
        start = int(place * len(text))
        text = text[:start] + junk + text[start + length :]
    path = saved(tmp_path_factory.getbasetemp(), name, text)
    with contextlib.suppress(InputError):
        points = read_markers(path).position if name == "m.csv" else read_geometry([path]).moments[0].endo
        assert np.isfinite(points).all()


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_markers, MARKERS.replace("normal_l,normal_p,normal_s", "nx,ny,nz"), "normal_l"),
        (lambda path: read_geometry([path]), TABLE.replace("time_ms", "frame"), "Add a column time_ms"),
        (lambda path: read_geometry([path]), TABLE.replace("1.5", "1.7e308"), "not a number"),
    ],
)
def test_columns_that_would_be_misread_are_refused(tmp_path, read, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "table.csv")


def test_nan_is_a_missing_frame_of_a_marker(tmp_path):
    assert len(read_markers(saved(tmp_path, "m.csv", MARKERS + "a,80,NaN,nan,NA,NaN,NaN,NaN\n"))) == 3


def guide_rows(frame, wrong="1.0"):
    """Four views with a point whose x is the frame. The third has biv-me's wrong number."""
    return "".join(f"{frame}\t0\t0\tLAX_LV_ENDOCARDIAL\t{v}\t1\t{wrong if v == 2 else frame}\n" for v in range(4))


@pytest.mark.parametrize("frames", [[0], [1], [0, 9], [1, 10], [0, 1, 2]])
def test_each_frame_of_a_guide_point_file_keeps_its_own_points(tmp_path, frames):
    text = GUIDE_POINTS.partition("\n")[0] + "\n" + "".join(map(guide_rows, frames))
    moments = read_geometry([saved(tmp_path, "GPFile.txt", text)]).moments
    assert [(each.frame, each.endo[:, 0].tolist()) for each in moments] == [(frame, [frame] * 4) for frame in frames]


def test_guide_point_files_may_be_empty_or_give_their_frame_by_name_alone(tmp_path):
    header = "x\ty\tz\tcontour type\tsliceID\tweight\n"
    saved(tmp_path, "GPFile_002.txt", header)
    saved(tmp_path, "GPFile_007.txt", header + "1\t2\t3\tSAX_LV_ENDOCARDIAL\t1\t1.0\n")
    assert [moment.frame for moment in read_geometry([tmp_path]).moments] == [7]


def rings(radius, before="endo", after=""):
    angles = np.arange(30) * np.pi / 15 + radius
    return "".join(
        f"{before},{radius * np.cos(angle)},{radius * np.sin(angle)},{level}{after}\n"
        for level in (0, 10, 20)
        for angle in angles
    )


def named_lists(*names):
    lists = [{"name": name, "controlPoints": [{"position": [1, 2, 3]}]} for name in names]
    return json.dumps({"markups": lists})


@pytest.mark.parametrize(
    "files",
    [
        {"a.mrk.json": named_lists("endo_ED", "endo_ES")},
        {"a.mrk.json": named_lists("LVEndo", "LVEndoSystole")},
        {"a.mrk.json": named_lists("endo frame 0", "endo frame 9")},
        {"endo_ED.mrk.json": MRK, "epi_ES.mrk.json": MRK},
        {"a.csv": "kind,l,p,s\nendo,1,2,3\nendo ES,1,2,4"},
        {"a.csv": "kind,l,p,s,time_ms\nendo,1,2,3,0\nendo ES,1,2,4,"},
        {"a.csv": "kind,l,p,s,Frame No\nendo,1,2,3,0\nendo,1,2,4,9"},
        {"a.csv": "kind,l,p,s,cardiac_phase\nendo,1,2,3,a\nendo,1,2,4,b"},
        {"a.csv": "kind,l,p,s,when\nendo,1,2,3,ED\nendo,1,2,4,ES"},
        {"a.csv": "kind,l,p,s\n" + rings(25), "b.csv": "kind,l,p,s\n" + rings(17)},
    ],
)
def test_borders_of_two_moments_are_never_pooled(tmp_path, files):
    with pytest.raises(InputError, match="column time_ms"):
        read_geometry([saved(tmp_path, name, text) for name, text in files.items()])


@pytest.mark.parametrize(
    ("name", "text", "moments"),
    [
        ("a.mrk.json", named_lists("endo_ED", "epi_ED", "rv"), 1),
        ("a.mrk.json", named_lists("endo_ES", "epi_ES", "rv"), 1),
        ("a.csv", "kind,l,p,s,time_ms,phase\n" + rings(25, "endo ED", ",0,a") + rings(17, "endo ES", ",300,b"), 2),
        ("a.csv", "kind,l,p,s\n" + rings(25) + rings(25.5), 1),
    ],
    ids=["ED", "ES", "timed", "traced twice"],
)
def test_borders_of_one_moment_or_with_times_are_read(tmp_path, name, text, moments):
    assert len(read_geometry([saved(tmp_path, name, text)]).moments) == moments


def test_dicom_contours_are_called_what_they_are():
    with pytest.raises(InputError, match=r"RT structure set.*Slicer"):
        read_geometry([Path(get_testdata_file("rtstruct.dcm", download=False))])


def test_an_unstructured_grid_is_a_surface(tmp_path):
    (vertices, faces), grid = TRUTH.surface(0.0), vtkAppendFilter()
    grid.AddInputData(to_polydata(vertices, faces))
    writer = vtkUnstructuredGridWriter(file_name=str(tmp_path / "endo.vtk"))
    writer.SetInputConnection(grid.GetOutputPort())
    writer.Write()
    points, triangles = read_surface(tmp_path / "endo.vtk")
    np.testing.assert_allclose(points[triangles].mean(axis=1), vertices[faces].mean(axis=1), atol=1e-3)


@pytest.mark.parametrize("binary", [False, True])
def test_a_damaged_ply_gives_a_surface_or_one_message(tmp_path, binary):
    path, rng, refused = tmp_path / "endo.ply", np.random.default_rng(0), 0
    write_surface(path, np.eye(4, 3), np.array([[0, 1, 2], [0, 1, 3], [1, 2, 3]]), "", binary)
    clean = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(300):
        damaged = clean.copy()
        damaged[rng.integers(len(clean), size=2)] = rng.choice(list(b"09-\n \xff"), 2)
        path.write_bytes(damaged.tobytes())
        try:
            points, triangles = read_surface(path)
            assert np.isfinite(points[triangles]).all()
        except InputError:
            refused += 1
    assert 0 < refused < 300


@pytest.mark.parametrize(("cell", "complete"), [("1", True), ("1.0", True), ("1,00", True), ("0", False), ("", False)])
def test_a_table_stays_complete_however_a_spreadsheet_writes_that(tmp_path, cell, complete):
    (path := tmp_path / "contours.csv").write_text(f"kind;l;p;s;complete\nendo;1;2;3;{cell}\nepi;4;5;6;{cell}\n")
    assert read_geometry(path).complete is complete
