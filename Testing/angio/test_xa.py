"""Every way that XA DICOM stores one sweep gives that sweep; what is no sweep is refused."""

import io
from datetime import datetime, timedelta

import numpy as np
import pydicom
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.tag import Tag

from LVAngioModelLib.files.outlines import read_outlines, write_outlines
from LVAngioModelLib.files.sweep import read_sweep
from LVAngioModelLib.files.sweep_options import SweepOptions
from LVAngioModelLib.files.xa_timing import read_embedded_r_peaks, read_times
from LVAngioModelLib.files.xa_writer import write_xa
from LVAngioModelLib.reconstruction.fdk import reconstruct
from LVAngioModelLib.reconstruction.grid import cubic_grid
from LVAngioModelLib.sweep.projection import project
from LVCommon.errors import InputError
from Testing.angio.ellipsoids import BALL, ball_center, circle, ellipsoid_sweep, line_integrals

VIEWS, FRAME_MS = 51, 100.0
ANGLES = np.linspace(-100, 100, VIEWS)
R_PEAKS = [-200.0, 700.0, 1500.0, 2400.0, 3300.0, 4100.0, 5000.0]
CHEST = (((0, 0, 0), (135, 128, 900), 0.015), BALL)
TRUTH = ellipsoid_sweep(circle(VIEWS), ellipsoids=CHEST)
BEAM = np.random.default_rng(0).poisson(3e5 * np.exp(-TRUTH.projections)).astype(float)
POINTS = np.array([[0.0, 0, 0], [40, -25, 30]])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("xa") / "sweep.dcm"
    write_xa(path, BEAM, ANGLES, 0, 750, 1200, 4.8, FRAME_MS, R_PEAKS)
    return path


@pytest.fixture(scope="module")
def clean(original):
    return read_sweep(original)


@pytest.fixture
def dataset(original):
    return pydicom.dcmread(original)


@pytest.fixture
def read(dataset, tmp_path):
    """Reads `dataset` as it stands, after setting attributes (None deletes) and any new pixels."""

    def run(pixels=None, bits=16, options=None, **attributes):
        if pixels is not None:
            stored = np.rint(pixels).astype(np.uint8 if bits == 8 else np.uint16)
            dataset.set_pixel_data(stored, "MONOCHROME2", bits)
        for keyword, value in attributes.items():
            delattr(dataset, keyword) if value is None else setattr(dataset, keyword, value)
        dataset.save_as(tmp_path / "Röntgen", enforce_file_format=True)
        return read_sweep(tmp_path / "Röntgen", options or SweepOptions())

    return run


def item(**attributes):
    made = Dataset()
    made.update(attributes)
    return made


def assert_same_geometry(sweep, clean):
    assert project(sweep.matrices, POINTS) + sweep.first_pixel == pytest.approx(
        project(clean.matrices, POINTS), abs=1e-3
    )


def assert_same_views(sweep, clean, tolerance=0.002, any_scale=False):
    """Apart from each view's zero, and if need be one scale for all."""
    ours, theirs = (each.projections - each.projections.mean(axis=(1, 2), keepdims=True) for each in (sweep, clean))
    scale = np.sum(ours * theirs) / np.sum(ours**2) if any_scale else 1
    assert 0.3 < scale < 3
    assert np.std(scale * ours - theirs) < tolerance * np.std(theirs)


def spread_over(values, top):
    return (values - values.min()) * (top / np.ptp(values))


def test_the_written_file_comes_back(clean):
    assert_same_geometry(clean, TRUTH)
    assert_same_views(clean, TRUTH, 0.02)
    assert clean.times_ms == pytest.approx(np.arange(VIEWS) * FRAME_MS)
    assert clean.r_peaks_ms == pytest.approx(R_PEAKS)
    assert (clean.intensity, clean.warnings, clean.exposed) == ("linear, contrast dark", (), None)
    assert clean.orbit.arc_deg == pytest.approx(200)


def test_with_air_in_view_the_density_is_absolute_despite_exposure_control(read):
    gains = np.random.default_rng(1).uniform(2e4, 6e4, VIEWS)[:, None, None]
    sweep = read(gains * np.exp(-ellipsoid_sweep(circle(VIEWS)).projections))
    volume = reconstruct(sweep, cubic_grid(sweep, 64))
    assert volume.sample([BALL[0], (-20, 10, 0)]) == pytest.approx([0.04, 0.02], rel=0.03)
    assert ball_center(volume) == pytest.approx(BALL[0], abs=0.4)


def test_exposure_control_changes_nothing(read, dataset, clean):
    sweep = read(dataset.pixel_array * np.random.default_rng(1).uniform(0.4, 1, VIEWS)[:, None, None])
    assert sweep.projections == pytest.approx(clean.projections, abs=2e-3)


@pytest.mark.parametrize(
    ("start", "increments"),
    [(-100, [4]), (-100, ANGLES + 100), (0, ANGLES), (-100, ANGLES)],
    ids=["one step", "offsets", "angles from zero", "angles with the start left in"],
)
def test_angle_increments(read, clean, start, increments):
    sweep = read(PositionerPrimaryAngle=start, PositionerPrimaryAngleIncrement=[float(step) for step in increments])
    assert_same_geometry(sweep, clean)


def test_the_other_direction(read, dataset, clean):
    sweep = read(dataset.pixel_array[::-1], PositionerPrimaryAngle=100, PositionerPrimaryAngleIncrement=-4)
    assert_same_geometry(sweep.select(np.s_[::-1]), clean)
    assert_same_views(sweep.select(np.s_[::-1]), clean)


def test_a_frame_time_vector_is_summed(read):
    gaps = [0, *[90, 110] * 25]
    sweep = read(FrameTime=None, FrameTimeVector=gaps, FrameIncrementPointer=Tag("FrameTimeVector"))
    assert sweep.times_ms[[0, 1, 2, 50]] == pytest.approx([0, 90, 200, 5000])


def test_without_times_there_is_no_clock_until_one_is_given(read):
    assert read(FrameTime=None, RWaveTimeVector=None).times_ms is None
    assert read(options=SweepOptions(frame_ms=50)).r_peaks_ms[:2] == pytest.approx([350, 750])


def test_r_wave_pointers_count_from_one(read):
    assert read(RWaveTimeVector=None, RWavePointer=[1, 9, 18]).r_peaks_ms == pytest.approx([0, 800, 1700])


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(
    ("relationship", "values", "bits", "tolerance"),
    [
        ("LIN", BEAM * (65535 / BEAM.max()), 16, 0.002),
        ("LOG", spread_over(np.log(BEAM), 4095), 12, 0.002),
        ("DISP", 255 * (BEAM / BEAM.max()) ** 0.45, 8, 0.02),
        ("DISP", spread_over(np.log(BEAM), 1023), 10, 0.01),
        (None, BEAM * (4095 / BEAM.max()), 12, 0.01),
    ],
    ids=["linear", "logarithmic", "gamma", "windowed logarithm", "unstated"],
)
def test_intensity_and_polarity(read, clean, relationship, values, bits, tolerance, inverted):
    sweep = read(2**bits - 1 - values if inverted else values, bits, PixelIntensityRelationship=relationship)
    assert sweep.intensity.endswith("bright" if inverted else "dark")
    assert_same_views(sweep, clean, tolerance, any_scale=relationship != "LIN")


def test_values_inverted_about_fewer_bits_than_are_stored(read, clean):
    assert_same_views(read(4095 - BEAM * (4095 / BEAM.max())), clean, 0.01)


def test_the_ecg_can_be_ignored(read):
    assert read(options=SweepOptions(no_ecg=True)).r_peaks_ms is None


def test_run_length_encoding(read, dataset, clean):
    dataset.compress(uid.RLELossless)
    assert_same_views(read(), clean)


def test_a_modality_table_restores_the_true_scale_of_logarithmic_values(read, clean):
    table = np.geomspace(BEAM.min(), BEAM.max(), 4096) * (65535 / BEAM.max())
    entry = item(LUTDescriptor=[4096, 0, 16], ModalityLUTType="US")
    entry.add_new("LUTData", "OW", np.rint(table).astype("<u2").tobytes())
    entry["LUTDescriptor"].VR = "US"
    sweep = read(spread_over(np.log(BEAM), 4095), 12, PixelIntensityRelationship="LOG", ModalityLUTSequence=[entry])
    assert_same_views(sweep, clean)


ROWS, COLUMNS = np.mgrid[1:61, 1:81]
RECTANGLE = (COLUMNS >= 6) & (COLUMNS <= 76) & (ROWS >= 4) & (ROWS <= 55)
EDGES = {"LeftVerticalEdge": 6, "RightVerticalEdge": 76, "UpperHorizontalEdge": 4, "LowerHorizontalEdge": 55}


@pytest.mark.parametrize(
    ("inside", "behind", "attributes"),
    [
        (RECTANGLE, 0, {}),
        (RECTANGLE, 0.01, {"ShutterShape": "RECTANGULAR"} | {f"Shutter{key}": at for key, at in EDGES.items()}),
        (RECTANGLE, 0.01, {"CollimatorShape": "RECTANGULAR"} | {f"Collimator{key}": at for key, at in EDGES.items()}),
        (
            RECTANGLE,
            0.01,
            {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [4, 6, 4, 76, 55, 76, 55, 6]},
        ),
        (
            np.hypot(ROWS - 30, COLUMNS - 40) <= 38,
            0.01,
            {"ShutterShape": "CIRCULAR", "CenterOfCircularShutter": [30, 40], "RadiusOfCircularShutter": 38},
        ),
    ],
    ids=["undeclared", "shutter", "collimator", "polygon", "circle"],
)
def test_what_shutters_hide_does_not_reach_the_volume(read, dataset, clean, inside, behind, attributes):
    sweep = read(dataset.pixel_array * np.where(inside, 1, behind), **attributes)
    assert_same_geometry(sweep, clean)
    assert (np.prod(sweep.shape) if sweep.exposed is None else sweep.exposed.sum()) == inside.sum()
    ball, body = reconstruct(sweep, cubic_grid(clean, 48)).sample([BALL[0], (-30, -20, 25)])
    assert ball - body == pytest.approx(0.02, rel=0.04)


def test_a_collimator_that_the_header_omits_is_found_beside_saturated_air(read, dataset):
    beam = 1.5e5 * np.exp(-ellipsoid_sweep(circle(VIEWS), ellipsoids=[((0, 0, 0), (150, 95, 900), 0.02)]).projections)
    leak = np.random.default_rng(0).poisson(20, beam.shape)
    sweep = read(np.where(RECTANGLE, beam.clip(0, 65535), leak))
    assert (sweep.first_pixel, sweep.shape, sweep.intensity) == ((6, 4), (50, 69), "linear, contrast dark")


@pytest.mark.parametrize("offset_table", [True, False])
def test_jpeg_baseline(read, dataset, clean, offset_table):
    frames = []
    for view in np.rint(BEAM * (255 / BEAM.max())).astype(np.uint8):
        Image.fromarray(view).save(stream := io.BytesIO(), "JPEG", quality=98)
        frames.append(stream.getvalue())
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    data = encapsulate(frames, has_bot=offset_table)
    assert_same_views(read(PixelData=data, BitsAllocated=8, BitsStored=8, HighBit=7), clean, 0.1)


def test_jpeg_lossless(read, dataset, clean, tmp_path):
    writer = SimpleITK.ImageFileWriter()
    writer.SetImageIO("GDCMImageIO")
    writer.SetFileName(str(tmp_path / "packed.dcm"))
    writer.SetUseCompression(True)
    writer.SetCompressor("JPEG")
    writer.Execute(SimpleITK.GetImageFromArray(dataset.pixel_array))
    packed = pydicom.dcmread(tmp_path / "packed.dcm")
    assert packed.file_meta.TransferSyntaxUID == uid.JPEGLosslessSV1
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
    assert_same_views(
        read(PixelData=encapsulate(list(generate_frames(packed.PixelData, number_of_frames=VIEWS)))), clean
    )


def make_enhanced(dataset, **shared):
    for element in list(dataset):
        if element.keyword.startswith(("Positioner", "Distance", "FrameTime", "RWave", "Imager", "PixelIntensity")):
            del dataset[element.tag]
    dataset.SOPClassUID = uid.EnhancedXAImageStorage
    properties = item(ImagerPixelSpacing=[4.8, 4.8], PixelIntensityRelationship="LIN", PixelIntensityRelationshipSign=1)
    distances = item(DistanceSourceToIsocenter=750.0, DistanceSourceToDetector=1200)
    dataset.SharedFunctionalGroupsSequence = [
        item(FramePixelDataPropertiesSequence=[properties], XRayGeometrySequence=[distances], **shared)
    ]
    dataset.PerFrameFunctionalGroupsSequence = []
    for view, angle in enumerate(ANGLES.tolist()):
        time_ms = view * FRAME_MS
        stamp = datetime(2020, 1, 1, 23, 59, 58) + timedelta(milliseconds=time_ms)
        delay = time_ms - max(peak for peak in R_PEAKS if peak <= time_ms)
        group = item(
            PositionerPositionSequence=[item(PositionerPrimaryAngle=angle, PositionerSecondaryAngle=0)],
            FrameContentSequence=[item(FrameAcquisitionDateTime=stamp.strftime("%Y%m%d%H%M%S.%f"))],
            CardiacSynchronizationSequence=[item(NominalCardiacTriggerDelayTime=delay)],
        )
        dataset.PerFrameFunctionalGroupsSequence.append(group)


def test_enhanced_xa(read, dataset, clean):
    make_enhanced(dataset)
    sweep = read()
    assert_same_geometry(sweep, clean)
    assert_same_views(sweep, clean)
    assert sweep.times_ms == pytest.approx(clean.times_ms)
    assert sweep.r_peaks_ms == pytest.approx(R_PEAKS)


def assert_same_volume(sweep, clean):
    grid = cubic_grid(clean, 24)
    assert reconstruct(sweep, grid).voxels == pytest.approx(reconstruct(clean, grid).voxels, abs=3e-4)


@pytest.mark.parametrize(("rotation", "flip"), [(90, "NO"), (270, "YES"), (180, "NO"), (0, "YES")])
def test_enhanced_frames_that_are_stored_turned_or_flipped(read, dataset, clean, rotation, flip):
    make_enhanced(dataset, FieldOfViewSequence=[item(FieldOfViewRotation=rotation, FieldOfViewHorizontalFlip=flip)])
    turned = np.rot90(dataset.pixel_array, -rotation // 90, axes=(1, 2))
    assert_same_volume(read(turned[..., ::-1] if flip == "YES" else turned), clean)


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(["A", "F"], np.s_[:]), (["L", "F"], np.s_[:]), (["PL", "F"], np.s_[..., ::-1]), (["A", "H"], np.s_[:, ::-1])],
    ids=["as usual", "written for zero angles", "mirrored", "head down"],
)
def test_patient_orientation_of_the_first_frame(read, dataset, clean, orientation, stored):
    assert_same_volume(read(dataset.pixel_array[stored], PatientOrientation=orientation), clean)


def test_unequal_pixel_sides(read):
    matrices = np.diag([1, 2 / 3, 1]) @ circle(VIEWS)
    matrices[:, 1] -= (29.5 * 2 / 3 - 19.5) * matrices[:, 2]
    views = np.array([line_integrals(matrix, (40, 80), CHEST) for matrix in matrices])
    sweep = read(6e4 * np.exp(views.min() - views), ImagerPixelSpacing=[7.2, 4.8])
    assert project(sweep.matrices, POINTS) == pytest.approx(project(matrices, POINTS), abs=1e-3)


def test_the_user_supplies_what_the_file_lacks(read, clean):
    with pytest.raises(InputError, match=r"--source-isocenter-mm.*--source-detector-mm.*--pixel-mm"):
        read(DistanceSourceToPatient=None, DistanceSourceToDetector=None, ImagerPixelSpacing=None, PixelSpacing=[3, 3])
    options = SweepOptions(pixel_mm=4.8, source_isocenter_mm=750, source_detector_mm=1200)
    assert_same_geometry(read(options=options), clean)


def test_one_file_a_view(dataset, clean, tmp_path):
    views = dataset.pixel_array
    del dataset.FrameTime, dataset.PositionerPrimaryAngleIncrement, dataset.PositionerSecondaryAngleIncrement
    for view, angle in enumerate(ANGLES.tolist()):
        dataset.set_pixel_data(views[view], "MONOCHROME2", 16)
        stamp = datetime(2020, 1, 1, 23, 59, 58) + timedelta(milliseconds=view * FRAME_MS)
        dataset.update({"InstanceNumber": view + 1, "PositionerPrimaryAngle": angle})
        dataset.AcquisitionTime = stamp.strftime("%H%M%S.%f")
        dataset.save_as(tmp_path / str(view * 7 % VIEWS))
    sweep = read_sweep(tmp_path)
    assert_same_geometry(sweep, clean)
    assert_same_views(sweep, clean)
    assert sweep.times_ms == pytest.approx(clean.times_ms)
    with pytest.raises(InputError, match="give their folder"):
        read_sweep(tmp_path / "7")
    (tmp_path / "7").unlink()
    with pytest.raises(InputError, match="skip or repeat"):
        read_sweep(tmp_path)


def test_outline_rows_must_run_round_the_outline(clean, tmp_path):
    angles = np.arange(24) * np.pi / 12
    polygon = 30 + 20 * np.column_stack([np.cos(angles), np.sin(angles)])
    write_outlines(tmp_path / "outlines.csv", {3: polygon})
    assert read_outlines(tmp_path / "outlines.csv", clean)[3] == pytest.approx(polygon, abs=0.01)
    write_outlines(tmp_path / "outlines.csv", {3: polygon[polygon[:, 0].argsort()]})
    with pytest.raises(InputError, match="in order"):
        read_outlines(tmp_path / "outlines.csv", clean)


def test_a_data_set_without_the_file_header(dataset, clean, tmp_path):
    del dataset.file_meta
    dataset.preamble = None
    dataset.save_as(tmp_path / "bare", implicit_vr=True, little_endian=True)
    assert_same_views(read_sweep(tmp_path / "bare"), clean)


@pytest.mark.parametrize("rotation", [0, 90])
def test_the_isocenter_of_a_field_of_view_cut_off_center(read, dataset, clean, rotation):
    """Pixels of 4 x 4 elements; 6 rows and 4 columns are cut from the top left of the detector."""
    field = item(FieldOfViewOrigin=[24, 16], FieldOfViewRotation=rotation, FieldOfViewHorizontalFlip="NO")
    make_enhanced(dataset, FieldOfViewSequence=[field])
    views = np.rot90(dataset.pixel_array[:, 6:, 4:], -rotation // 90, axes=(1, 2))
    sweep = read(views, PositionOfIsocenterProjection=[119.5, 159.5], DetectorElementSpacing=[1.2, 1.2])
    columns, rows = np.moveaxis(project(clean.matrices, POINTS) - (4, 6), -1, 0)
    expected = np.stack([53 - rows, columns] if rotation else [columns, rows], axis=-1)
    assert project(sweep.matrices, POINTS) + sweep.first_pixel == pytest.approx(expected, abs=1e-3)
    assert "17 mm from the middle" in sweep.warnings[0]


@pytest.mark.parametrize(
    ("keyword", "step", "message"),
    [("TableZPositionToIsocenter", 0.5, "table moves"), ("PositionerIsocenterDetectorRotationAngle", 0.5, "turned")],
)
def test_enhanced_equipment_that_moves_is_refused(read, dataset, keyword, step, message):
    make_enhanced(dataset)
    for view, group in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        group.IsocenterReferenceSystemSequence = [item(**{keyword: view * step})]
    with pytest.raises(InputError, match=message):
        read()


def test_a_folder_with_one_run_is_that_run(original, clean, tmp_path):
    (tmp_path / "notes.txt").write_text("RAO to LAO")
    (tmp_path / "first").write_bytes(original.read_bytes())
    assert_same_geometry(read_sweep(tmp_path), clean)
    write_xa(tmp_path / "coronary", BEAM, 30, 0, 750, 1200, 4.8, FRAME_MS)
    assert_same_geometry(read_sweep(tmp_path), clean)
    (tmp_path / "second").write_bytes(original.read_bytes())
    with pytest.raises(InputError, match="2 rotate"):
        read_sweep(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"PositionerPrimaryAngleIncrement": None}, "does not rotate"),
        ({"PositionerPrimaryAngleIncrement": 2}, "arc of 100 degrees"),
        ({"PositionerPrimaryAngleIncrement": [0] + [4] * 50}, "steps rather than offsets"),
        ({"PositionerPrimaryAngleIncrement": [0, 4, 8]}, "3 angle increments for 51 frames"),
        ({"PositionerPrimaryAngleIncrement": [3 * view + 50 * (view > 20) for view in range(51)]}, "gap of 53"),
        ({"PositionerSecondaryAngleIncrement": [view % 10 * 4 for view in range(51)]}, "one circle"),
        ({"PositionerPrimaryAngle": None}, "angles"),
        ({"TableLongitudinalIncrement": list(range(51))}, "table moves"),
        ({"DistanceSourceToPatient": 0.75, "DistanceSourceToDetector": 1.2}, "in mm"),
        ({"DistanceSourceToPatient": 1200, "DistanceSourceToDetector": 750}, "nearer to the source"),
        ({"ImagerPixelSpacing": [0.0048, 0.0048]}, "pixel size"),
        ({"RWaveTimeVector": [9e5, 9.008e5]}, "--no-ecg"),
        ({"FrameTime": 0.1}, "not in seconds"),
        ({"NumberOfFrames": 10**6}, "limit"),
        ({"Rows": 60000, "Columns": 60000}, "limit"),
        ({"Modality": "MR"}, "not X-ray angiography"),
        ({"PixelData": None}, "no image"),
        ({"pixels": np.zeros(BEAM.shape)}, "blank"),
        ({"options": SweepOptions(patient_axes="LRS")}, "no patient axes"),
    ],
)
def test_refusals(read, attributes, message):
    with pytest.raises(InputError, match=message):
        read(**attributes)


@pytest.mark.parametrize("kept", [0, 100, 140, 500, 1300, 100_000])
def test_a_truncated_file_is_refused(original, tmp_path, kept):
    (tmp_path / "cut.dcm").write_bytes(original.read_bytes()[:kept])
    with pytest.raises(InputError, match="truncated"):
        read_sweep(tmp_path / "cut.dcm")


@settings(max_examples=120)
@given(
    changes=st.lists(st.tuples(st.integers(132, 1900), st.sampled_from(b"\0\x01\xff-.09e\\ ")), min_size=1, max_size=4)
)
def test_a_damaged_header_is_read_or_refused(original, changes):
    damaged = bytearray(original.read_bytes())
    for place, value in changes:
        damaged[place] = value
    original.with_name("damaged").write_bytes(damaged)
    try:
        sweep = read_sweep(original.with_name("damaged"))
    except InputError:
        return
    assert np.isfinite(sweep.projections).all()
    assert np.isfinite(sweep.matrices).all()


def test_a_real_coronary_run_does_not_rotate(outside_data):
    with pytest.raises(InputError, match="does not rotate"):
        read_sweep(outside_data / "xa-coronary" / "sample_1.DCM")


def test_a_real_files_ecg_curve_agrees_with_its_r_wave_pointers(outside_data):
    header = pydicom.dcmread(outside_data / "xa-coronary" / "sample_1.DCM")
    times_ms = read_times(header)
    assert read_embedded_r_peaks(header, times_ms) == pytest.approx(np.array([19, 52, 76]) * 33)
    del header.RWavePointer
    # The trace also begins within a QRS complex, which has no pointer; its second complex is wide and ectopic.
    assert read_embedded_r_peaks(header, times_ms) == pytest.approx(np.array([0, 20.5, 52.5, 77]) * 33, abs=33)
