import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from lungseg_monai.inference.result import Segmentation
from lungseg_monai.reports.dicom_codes import PERCENT_OF_LUNG
from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import multiframe, save, series
from tests.reports.phantom import MODELS, SPACING, arrays, program, segmentation

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR")

ABSENT = ["PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"]
ABSENT += ["AccessionNumber", "Manufacturer", "ImageType", "SliceThickness", "FrameOfReferenceUID", "InstanceNumber"]
SOURCES = {
    "axial": {},
    "feet first": {"plane": "feet first"},
    "coronal": {"plane": "coronal"},
    "sagittal": {"plane": "sagittal"},
    "tilt": {"tilt": 15},
    "uneven": {"positions": np.cumsum([0] + [10] * 6 + [7.5] * 6)},
    "multi-frame": {},
    "missing tags": dict.fromkeys(ABSENT),
    "invalid tags": {"PatientSex": "U", "PatientBirthDate": "ANON", "StudyTime": "12:30:00", "PatientAge": "61"},
    "latin-1": {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"},
    "clear": {},
    "own labels": {},
}


def written(kind, folder, **tags):
    """The result for one kind of source, with its files in ``folder`` and the source in ``folder / "in"``."""
    datasets = series(arrays()[0], spacing=SPACING, **SOURCES[kind], **tags)
    if kind == "multi-frame":
        datasets = [multiframe([datasets[index] for index in np.random.default_rng(0).permutation(13)])]
    save(datasets, folder / "in")
    result = segmentation(read_scan(folder / "in"))
    if kind == "clear":
        result = replace(result, infection=np.zeros_like(result.infection))
    if kind == "own labels":
        result = replace(result, infection=result.infection * 3, labels={3: "fibrose\\é" * 20, 6: "nodule"})
    write_results(result, folder)
    return result


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    made = {}

    def case(kind):
        if kind not in made:
            folder = tmp_path_factory.mktemp("case")
            made[kind] = written(kind, folder), folder
        return made[kind]

    return case


def errors(path):
    said = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace").stderr
    assert "Segmentation" in said or "EnhancedSR" in said
    return [line for line in said.splitlines() if "Error" in line]


@pytest.mark.parametrize("kind", SOURCES)
def test_both_files_are_valid(case, kind):
    _, folder = case(kind)
    assert errors(folder / "seg.dcm") + errors(folder / "sr.dcm") == []


@pytest.mark.parametrize("kind", SOURCES)
def test_each_frame_lies_on_the_source_image_that_it_names(case, kind):
    result, folder = case(kind)
    sources = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, (folder / "in").iterdir())}
    seg = pydicom.dcmread(folder / "seg.dcm")
    masks = [result.lungs == 1, result.lungs == 2, *(result.infection == value for value in result.labels)]
    counts = [0] * len(masks)
    for groups, frame in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        source = place = sources[reference.ReferencedSOPInstanceUID]
        if kind == "multi-frame":
            place = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[
                0
            ]
        assert groups.PlanePositionSequence[0].ImagePositionPatient == place.ImagePositionPatient
        hu = pydicom.pixels.pixel_array(source, index=reference.get("ReferencedFrameNumber", 1) - 1) - 1024
        segment = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1
        assert set(hu[frame > 0]) <= ({-400} if segment > 1 else {-400, -850})
        counts[segment] += int(frame.sum())
    assert counts == [mask.sum() for mask in masks]


@pytest.mark.parametrize("kind", ["axial", "feet first", "coronal", "sagittal", "tilt", "uneven", "clear"])
def test_highdicom_reads_back_the_same_voxels(case, kind):
    result, folder = case(kind)
    seg = hd.seg.segread(folder / "seg.dcm")
    instances = [header.SOPInstanceUID for header in result.scan.headers]
    for mask, numbers in ((result.lungs, [1, 2]), (result.infection, [3, 4])):
        back = seg.get_pixels_by_source_instance(
            instances,
            segment_numbers=numbers,
            combine_segments=True,
            relabel=True,
            assert_missing_frames_are_empty=True,
        )
        np.testing.assert_array_equal(result.scan.grid.to_upright(back.T), mask)


@pytest.mark.parametrize("kind", ["axial", "sagittal", "tilt"])
def test_the_seg_has_the_sources_geometry(case, kind):
    result, folder = case(kind)
    shared, source = pydicom.dcmread(folder / "seg.dcm").SharedFunctionalGroupsSequence[0], result.scan.headers[0]
    assert shared.PlaneOrientationSequence[0].ImageOrientationPatient == pytest.approx(
        list(source.ImageOrientationPatient), abs=1e-5
    )
    assert shared.PixelMeasuresSequence[0].PixelSpacing == pytest.approx(list(source.PixelSpacing), abs=1e-5)


def test_frames_are_indexed_by_segment_and_position(case):
    frames = pydicom.dcmread(case("axial")[1] / "seg.dcm").PerFrameFunctionalGroupsSequence
    slices = {1: range(1, 10), 2: range(3, 9), 3: range(7, 10), 4: range(3, 5)}
    expected = [[segment, rank] for segment, ranks in slices.items() for rank in ranks]
    assert [frame.FrameContentSequence[0].DimensionIndexValues for frame in frames] == expected


def test_segments_have_codes_and_colours(case):
    right, left, ground_glass, consolidation = hd.seg.segread(case("axial")[1] / "seg.dcm").SegmentSequence
    for lung, side in ((right, "Right"), (left, "Left")):
        assert lung.segmented_property_type == codes.SCT.Lung
        assert (
            lung.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning == side
        )
    assert ground_glass.segmented_property_type == codes.DCM.GroundGlassOpacity
    assert consolidation.segment_label == "consolidation"
    colour = hd.color.CIELabColor.from_dicom_value(consolidation.RecommendedDisplayCIELabValue)
    assert colour.to_rgb(clip=True) == pytest.approx((213, 94, 0), abs=1)


def test_the_sr_holds_the_figures_and_points_to_the_segments(case):
    result, folder = case("axial")
    document, seg = hd.sr.srread(folder / "sr.dcm"), pydicom.dcmread(folder / "seg.dcm")
    groups = document.content.get_volumetric_roi_measurement_groups()
    assert [group.get_measurements(name=codes.SCT.Volume)[0].value for group in groups] == [360, 240, 30, 12]
    assert [group.referenced_segment.referenced_segment_numbers for group in groups] == [[1], [2], [3], [4]]
    assert {group.referenced_segment.referenced_sop_instance_uid for group in groups} == {seg.SOPInstanceUID}
    (whole,) = document.content.get_image_measurement_groups(finding_type=codes.DCM.AbnormalOpacity)
    shares = whole.get_measurements(name=PERCENT_OF_LUNG)
    assert [share.value for share in shares] == [7, 8.33, 25, 0, 0, 5, 0, 0, 15]
    (site,) = shares[-1].finding_sites
    assert (site.value, site.laterality) == (codes.SCT.LowerZoneOfLung, codes.SCT.Left)
    instances = {header.SOPInstanceUID for header in result.scan.headers} | {seg.SOPInstanceUID}
    assert {instance for _, _, instance, _ in document.get_evidence()} == instances
    assert "Not a medical device" in document.ContentSequence[-1].ContentSequence[0].TextValue


def test_the_patient_is_in_the_documents_but_not_in_the_json(case):
    result, folder = case("latin-1")
    for name in ("seg.dcm", "sr.dcm"):
        document = pydicom.dcmread(folder / name)
        assert (document.PatientName, document.StudyInstanceUID) == (
            "Müller^Zoë",
            result.scan.headers[0].StudyInstanceUID,
        )
    assert "Müller Zoë" in (folder / "report.html").read_text("utf-8")
    assert "ller" not in (folder / "report.json").read_text("utf-8")


def test_one_slice_gives_valid_files(tmp_path):
    save(series(arrays()[0][8:9], spacing=SPACING), tmp_path / "in")
    report = write_results(segmentation(read_scan(tmp_path / "in"), crop=np.s_[8:9]), tmp_path)
    assert (report["lung_ml"], report["partial"]) == (80, True)
    assert errors(tmp_path / "seg.dcm") + errors(tmp_path / "sr.dcm") == []


def test_a_source_that_cannot_be_referenced_gets_a_warning_instead(case, tmp_path):
    result, _ = case("axial")
    headers = tuple(pydicom.Dataset() for _ in result.scan.headers)
    report = write_results(replace(result, scan=replace(result.scan, headers=headers)), tmp_path)
    assert report["warnings"][-1].startswith("No seg.dcm or sr.dcm")
    assert not list(tmp_path.glob("*.dcm"))


@pytest.mark.parametrize(
    ("name", "window"),
    [("covid-negative", None), ("formats/gantry-tilt", None), ("formats/legacy-multiframe-ct", (-1000, 0))],
)
def test_real_series_give_valid_files(data, tmp_path, name, window):
    scan = read_scan(data / "dicom" / name, window=window)
    lungs = np.zeros(scan.hu.shape, np.uint8)
    lungs[:2, 5:20, 5:10] = 1
    write_results(Segmentation(scan=scan, lungs=lungs, infection=lungs, models=MODELS), tmp_path)
    assert errors(tmp_path / "seg.dcm") + errors(tmp_path / "sr.dcm") == []


def test_orthanc_stores_both_in_the_sources_study(case, tmp_path):
    result, folder = case("axial")
    # Orthanc cannot be told which address to listen on, so it runs where loopback is the only one.
    isolated = [program("unshare"), "--net", "--map-root-user", sys.executable]
    client = [Path(__file__).with_name("orthanc_client.py"), program("Orthanc"), tmp_path]
    files = [*(folder / "in").iterdir(), folder / "seg.dcm", folder / "sr.dcm"]
    run = subprocess.run([*isolated, *client, *files], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {
        "studies": {result.scan.headers[0].StudyInstanceUID: {"CT": 13, "SEG": 1, "SR": 1}},
        "sent": 15,
    }
    stored = pydicom.dcmread(tmp_path / "SEG.dcm")
    np.testing.assert_array_equal(stored.pixel_array, pydicom.dcmread(folder / "seg.dcm").pixel_array)
