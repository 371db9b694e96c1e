import json
import shutil
import subprocess
import sys
import sysconfig
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import highdicom as hd
import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import INFECTION_LABELS, LOBE_LABELS
from lungseg_monai.reports.dicom_figures import PERCENT_OF_LUNG
from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.classes import read_classes
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import multiframe, save, series
from tests.reports.phantom import (
    MODELS,
    SPACING,
    arrays,
    program,
    result_of,
    segmentation,
    with_anatomy,
    with_infection,
)

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value for VR")

ABSENT = ["PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyID", "StudyDate", "StudyTime"]
ABSENT += ["AccessionNumber", "Manufacturer", "ImageType", "SliceThickness", "FrameOfReferenceUID", "InstanceNumber"]
SOURCES = {
    "axial": {},
    "feet first": {"plane": "feet first"},
    "coronal": {"plane": "coronal"},
    "sagittal": {"plane": "sagittal"},
    "tilt": {"tilt": 15},
    "tilt the other way": {"tilt": -20},
    "missing slice": {},
    "missing slice and tilt": {"tilt": 15},
    "uneven": {"positions": np.cumsum([0] + [10] * 6 + [7.5] * 6)},
    "multi-frame": {},
    "missing tags": dict.fromkeys(ABSENT),
    "invalid tags": {"PatientSex": "U", "PatientBirthDate": "ANON", "StudyTime": "12:30:00", "PatientAge": "61"},
    "latin-1": {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"},
    "clear": {},
    "consolidation alone": {},
    "own labels": {},
    "no right lung": {},
    "lobes": {},
    "by people": {},
    "empty frames": {},
    "compressed": {},
    "missing slice and tilt, empty frames": {"tilt": 15},
}


def written(kind, folder, **tags):
    """The result for one kind of source, with its files in ``folder`` and the source in ``folder / "in"``."""
    datasets = series(arrays()[0], spacing=SPACING, **SOURCES[kind], **tags)
    if kind == "multi-frame":
        datasets = [multiframe([datasets[index] for index in np.random.default_rng(0).permutation(13)])]
    # The slice that goes missing is the lowest with ground-glass, so its two neighbours differ.
    kept = np.delete(np.arange(13), 8) if kind.startswith("missing slice") else np.s_[:]
    save([datasets[index] for index in np.arange(len(datasets))[kept]], folder / "in")
    result = segmentation(read_scan(folder / "in"), crop=kept)
    if kind == "consolidation alone":
        result = with_infection(result, voxels=result.infection & 2)
    if kind == "clear":
        result = with_infection(result, voxels=np.zeros_like(result.infection))
    if kind == "own labels":
        result = with_infection(result, voxels=result.infection * 3, labels={3: "fibrose\\é" * 20, 6: "nodule"})
    if kind == "no right lung":
        result = segmentation(result.scan, lungs=result.lungs & 2, infection=result.infection & 2)
    if kind in ("lobes", "by people"):
        result = with_anatomy(result)
    if kind == "by people":
        result = with_infection(result, origin="edit")
        result = result.with_maps(lungs=replace(result.maps["lungs"], origin="file", model=None))
    write_results(result, folder, empty_frames="empty frames" in kind, compress_seg="compressed" in kind)
    return result


def masks_by_name(result):
    """The masks that are not empty, in the segments' order."""
    maps = [result.maps[name] for name in ("lungs", "infection", "effusion", "lobes") if name in result.maps]
    masks = {name: found.voxels == value for found in maps for value, name in found.labels.items()}
    return {name: mask for name, mask in masks.items() if mask.any()}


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
    if pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID.is_deflated:  # dciodvfy cannot inflate.
        subprocess.run([program("dcmconv"), "+te", path, path := path.with_suffix(".inflated")], check=True)
    said = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace").stderr
    assert any(kind in said for kind in ("Segmentation", "EnhancedSR", "EncapsulatedPDF", "SCImage"))
    return [line for line in said.splitlines() if "Error" in line]


def dcmqi(name, *arguments):
    run = subprocess.run([Path(sysconfig.get_path("scripts"), name), *arguments], capture_output=True)
    assert run.returncode == 0, run.stderr


def loaded(folder):
    """Each segment that is not empty as its millilitres and centre in RAS, through the call that 3D Slicer makes."""
    (folder / "dcmqi").mkdir(exist_ok=True)
    options = ["--outputDirectory", folder / "dcmqi", "--mergeSegments", "-t", "nii"]
    dcmqi("segimage2itkimage", "--inputDICOM", folder / "seg.dcm", *options)
    segments = {}
    for image in map(nibabel.load, sorted((folder / "dcmqi").glob("*.nii.gz"))):
        values = np.asarray(image.dataobj)
        for number in np.unique(values[values > 0]).tolist():
            voxels = np.argwhere(values == number)
            centre = nibabel.affines.apply_affine(image.affine, voxels.mean(axis=0))
            segments[number] = len(voxels) * abs(np.linalg.det(image.affine)) / 1000, centre
    return segments


def loaded_groups(folder):
    dcmqi("tid1500reader", "--inputDICOM", folder / "sr.dcm", "--outputMetadata", folder / "sr.json")
    return json.loads((folder / "sr.json").read_bytes())["Measurements"]


def volumes(folder):
    """The report's millilitres by segment number."""
    report = json.loads((folder / "report.json").read_bytes())
    every = [side["lung_ml"] for side in report["sides"].values()] + [each["ml"] for each in report["classes"].values()]
    every += [report["effusion_ml"], *(lobe["lung_ml"] for lobe in (report["lobes"] or {}).values())]
    return dict(enumerate(filter(None, every), 1))


@pytest.mark.parametrize("kind", SOURCES)
def test_dcmqi_reads_the_reports_millilitres_from_both_files(case, kind):
    _, folder = case(kind)
    segments, groups, expected = loaded(folder), loaded_groups(folder), volumes(folder)
    assert {number: ml for number, (ml, _) in segments.items()} == pytest.approx(expected, abs=0.01)
    assert [group["ReferencedSegment"] for group in groups] == list(segments)
    assert [float(group["measurementItems"][0]["value"]) for group in groups] == [
        expected[number] for number in segments
    ]
    headings, *rows = ([item["quantity"]["CodeMeaning"] for item in group["measurementItems"]] for group in groups)
    assert len(set(headings)) == len(headings)
    assert all(row == headings[: len(row)] for row in rows)
    # 3D Slicer hands out the names of this list, in order, to the segments that have voxels.
    layers = json.loads((folder / "dcmqi/meta.json").read_bytes())["segmentAttributes"]
    assert [segment["labelID"] for layer in layers for segment in layer] == list(segments)


@pytest.mark.parametrize("kind", ["axial", "feet first", "sagittal", "tilt", "tilt the other way"])
def test_dcmqi_puts_each_segment_where_it_is_in_the_patient(case, kind):
    result, folder = case(kind)
    masks = [result.lungs == 1, result.lungs == 2, result.infection == 1, result.infection == 2]
    for mask, (_, centre) in zip(masks, loaded(folder).values(), strict=True):
        true = nibabel.affines.apply_affine(result.scan.grid.upright_affine, np.argwhere(mask).mean(axis=0))
        assert np.linalg.norm(centre - true) < (SPACING[1] / 2 if "tilt" in kind else 1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_slices_at_any_positions_lose_less_than_a_layer(tmp_path, seed):
    random = np.random.default_rng(seed)
    positions = np.cumsum(random.uniform(7, 12, 13)).round(2)
    save(series(arrays()[0], spacing=SPACING, positions=positions, tilt=random.uniform(-25, 25)), tmp_path / "in")
    write_results(segmentation(read_scan(tmp_path / "in")), tmp_path)
    measures = pydicom.dcmread(tmp_path / "seg.dcm").SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    assert measures.SpacingBetweenSlices < 2.5
    pixel_ml = measures.SpacingBetweenSlices * SPACING[1] * SPACING[2] / 1000
    for (ml, _), true, pixels in zip(
        loaded(tmp_path).values(), volumes(tmp_path).values(), [200, 200, 50, 30], strict=True
    ):
        assert ml == pytest.approx(true, abs=pixels * pixel_ml)


def test_dcmqi_tells_sides_classes_and_zones_apart(case):
    groups = loaded_groups(case("axial")[1])
    assert [group["FindingSite"]["CodeMeaning"] for group in groups] == ["Lung"] * 4
    assert [group["Laterality"]["CodeMeaning"] for group in groups] == ["Right", "Left", "Bilateral", "Bilateral"]
    table = {}
    for group in groups:
        for item in group["measurementItems"]:
            table.setdefault(item["quantity"]["CodeValue"], []).append(float(item["value"]))
    assert table == {
        codes.SCT.Volume.value: [360, 240, 30, 12],
        "ml:infection": [30, 12, 30, 12],
        "lung-percent": [8.33, 5, 5, 2],
        "ml:ground-glass": [30, 0, 30, 0],
        "%:ground-glass": [8.33, 0, 5, 0],
        "ml:consolidation": [0, 12, 0, 12],
        "%:consolidation": [0, 5, 0, 2],
        "ml:upper-zone": [30, 0, 30, 0],
        "%:upper-zone": [25, 0, 15, 0],
        "ml:middle-zone": [0, 0, 0, 0],
        "%:middle-zone": [0, 0, 0, 0],
        "ml:lower-zone": [0, 12, 0, 12],
        "%:lower-zone": [0, 15, 0, 6],
        codes.DCM.MeanAttenuationCoefficient.value: [-812.5, -827.5],
        "%:under-950": [0, 0],
        "%:well-aerated": [91.67, 95],
        "%:poorly-aerated": [8.33, 5],
        "%:not-aerated": [0, 0],
    }


@pytest.mark.parametrize("kind", SOURCES)
def test_all_files_are_valid(case, kind):
    _, folder = case(kind)
    names = ["seg", "sr", "report"] + ["key-1"] * (kind != "clear")
    assert [error for name in names for error in errors(folder / f"{name}.dcm")] == []


def test_the_pdf_and_the_key_slices_are_ours_and_in_the_study(case):
    result, folder = case("lobes")
    files = {path.stem: pydicom.dcmread(path) for path in folder.glob("*.dcm")}
    assert files.keys() == {"seg", "sr", "report", "key-1", "key-2"}
    source = result.scan.headers[0]
    assert {(file.Manufacturer, file.StudyInstanceUID, file.PatientID) for file in files.values()} == {
        ("lungseg-monai", source.StudyInstanceUID, source.PatientID)
    }
    assert len({file.SOPInstanceUID for file in files.values()}) == 5
    assert len({file.SeriesInstanceUID for file in files.values()}) == 4
    wrapped = files["report"]
    assert wrapped.EncapsulatedDocument[: wrapped.EncapsulatedDocumentLength] == (folder / "report.pdf").read_bytes()
    red, _, blue = np.moveaxis(files["key-1"].pixel_array[:-60].astype(int), -1, 0)
    assert np.median(np.nonzero((blue > red + 20) & (red > 60))[1]) < red.shape[1] / 2
    assert not list(case("clear")[1].glob("key-*"))


def test_our_files_are_not_taken_for_a_scan(case, tmp_path):
    result, folder = case("lobes")
    for path in folder.glob("*.dcm"):
        shutil.copy(path, tmp_path)
    with pytest.raises(InputError, match="not CT"):
        read_scan(tmp_path)
    shutil.copytree(folder / "in", tmp_path, dirs_exist_ok=True)
    scan = read_scan(tmp_path)
    assert np.array_equal(scan.hu, result.scan.hu) and scan.warnings == ()


def test_anonymous_keeps_the_patient_to_the_dicom_files(tmp_path):
    tags = {"PatientName": "Zzname", "PatientID": "Zzid", "AccessionNumber": "Zzacc", "SeriesDescription": "Zzwords"}
    save(series(arrays()[0], spacing=SPACING, StudyDate="20200314", PatientAge="061Y", **tags), tmp_path / "in")
    scan = read_scan(tmp_path / "in")
    write_results(segmentation(scan), tmp_path, case="case", anonymous=True)
    pdf = subprocess.run([program("pdftotext"), tmp_path / "report.pdf", "-"], capture_output=True, check=True).stdout
    text = pdf + (tmp_path / "report.html").read_bytes() + (tmp_path / "report.json").read_bytes()
    assert not [word for word in (*tags.values(), "2020-03", "61 years", scan.series["uid"]) if word.encode() in text]
    assert {pydicom.dcmread(path).PatientID for path in tmp_path.glob("*.dcm")} == {"Zzid"}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_frame_lies_on_the_source_image_that_it_names(case, kind):
    result, folder = case(kind)
    sources = {image.SOPInstanceUID: image for image in map(pydicom.dcmread, (folder / "in").iterdir())}
    seg = pydicom.dcmread(folder / "seg.dcm")
    masks = list(masks_by_name(result).values())
    counts = [0] * len(masks)
    for groups, frame in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        if not groups.DerivationImageSequence:
            assert kind == "uneven" or kind.startswith("missing slice")
            continue
        reference = groups.DerivationImageSequence[0].SourceImageSequence[0]
        source = place = sources[reference.ReferencedSOPInstanceUID]
        if kind == "multi-frame":
            place = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[
                0
            ]
        shift = np.subtract(place.ImagePositionPatient, groups.PlanePositionSequence[0].ImagePositionPatient)
        if "tilt" in kind:
            top = round(np.linalg.norm(shift) / SPACING[1])
            assert shift == pytest.approx(top * SPACING[1] * np.array(source.ImageOrientationPatient[3:]), abs=1e-3)
            assert reference.SpatialLocationsPreserved == "NO"
            frame = frame[top : top + source.Rows]
        else:
            assert not shift.any() and reference.SpatialLocationsPreserved == "YES"
        hu = pydicom.pixels.pixel_array(source, index=reference.get("ReferencedFrameNumber", 1) - 1) - 1024
        segment = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1
        assert set(hu[frame > 0]) <= set(result.scan.hu[masks[segment]])
        counts[segment] += int(frame.sum())
    assert counts == [mask.sum() for mask in masks]


@pytest.mark.parametrize("kind", ["axial", "feet first", "coronal", "sagittal", "empty frames"])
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


@pytest.mark.parametrize("kind", ["missing slice", "uneven"])
def test_highdicom_reads_an_uneven_scan_as_one_volume(case, kind):
    _, folder = case(kind)
    volume = hd.seg.segread(folder / "seg.dcm").get_volume()
    ml = volume.array.sum(axis=(0, 1, 2)) * volume.voxel_volume / 1000
    assert ml.tolist() == pytest.approx(list(volumes(folder).values()), abs=0.01)
    assert (volume.array[..., 2:].sum(axis=-1) <= volume.array[..., :2].sum(axis=-1)).all()


@pytest.mark.parametrize("kind", ["axial", "tilt", "tilt the other way", "missing slice", "uneven"])
def test_the_seg_is_read_back_as_a_mask_of_its_scan(case, kind):
    result, folder = case(kind)
    np.testing.assert_array_equal(read_mask(folder / "seg.dcm", result.scan, segments=[1, 2]), result.lungs)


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
    assert [group.get_measurements(name=PERCENT_OF_LUNG)[0].value for group in groups] == [8.33, 5, 5, 2]
    assert "42 mL, 7% of" in document.ContentSequence[-1].ContentSequence[1].TextValue
    instances = {header.SOPInstanceUID for header in result.scan.headers} | {seg.SOPInstanceUID}
    assert {instance for _, _, instance, _ in document.get_evidence()} == instances
    assert "Not a medical device" in document.ContentSequence[-1].ContentSequence[0].TextValue


def test_the_sr_has_lobes_scores_effusion_and_totals(case):
    _, folder = case("lobes")
    rows = {
        group["TrackingIdentifier"]: {i["quantity"]["CodeValue"]: float(i["value"]) for i in group["measurementItems"]}
        for group in loaded_groups(folder)
    }
    lobes = [rows[name] for name in LOBE_LABELS.values()]
    assert [lobe["score"] for lobe in lobes] == [3, 0, 0, 0, 2]
    assert [lobe["lung-percent"] for lobe in lobes] == [25, 0, 0, 0, 10]
    assert [lobe["%:lower-zone"] for lobe in lobes] == [0, 0, 0, 0, 15]
    assert [(rows[name]["score"], rows[name]["ml:effusion"]) for name in ("right lung", "left lung")] == [
        (3, 40),
        (2, 8),
    ]
    items = hd.sr.srread(folder / "sr.dcm").content[0].ContentSequence[-2].ContentSequence
    totals = {item.name.value: item.value for item in items}
    assert [totals[code] for code in ("total-score", "ml:effusion", "lesions", "ml:largest")] == [5, 48, 2, 30]


def test_the_files_say_which_masks_are_a_persons(case):
    _, folder = case("by people")
    segments = pydicom.dcmread(folder / "seg.dcm").SegmentSequence
    assert [(segment.SegmentAlgorithmType, segment.SegmentDescription) for segment in segments[1:6:2]] == [
        ("MANUAL", "Supplied by a person"),
        ("SEMIAUTOMATIC", "Corrected by a person"),
        ("AUTOMATIC", "Outlined by a model"),
    ]
    comments = [item.TextValue for item in pydicom.dcmread(folder / "sr.dcm").ContentSequence[-1].ContentSequence]
    assert any("A person supplied the lungs. A person corrected the infection." in text for text in comments)


def test_empty_frames_give_each_segment_every_slice(case):
    assert pydicom.dcmread(case("empty frames")[1] / "seg.dcm").NumberOfFrames == 4 * 13


@pytest.mark.parametrize("kind", ["lobes", "clear", "consolidation alone"])
def test_classes_are_read_back_by_name_whatever_their_numbers(case, kind):
    result, folder = case(kind)
    np.testing.assert_array_equal(read_classes(folder / "seg.dcm", result.scan, INFECTION_LABELS), result.infection)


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


@pytest.mark.filterwarnings("ignore:The value length")
@pytest.mark.parametrize(
    ("keyword", "value", "cause"),
    [
        ("StudyInstanceUID", "", "lack their Study Instance UID"),
        ("SOPClassUID", "0123456789" * 4, "SOP Class UID is not a valid UID"),
        ("SOPClassUID", "1.2.3.{}", "SOP Class UID names no kind of image"),
        ("SOPInstanceUID", "1.2.0{}", "SOP Instance UID is not a valid UID"),
        ("SOPInstanceUID", "1.2.3", "same SOP Instance UID"),
        ("SeriesInstanceUID", "1." + "2" * 63, "Series Instance UID is not a valid UID"),
        ("SeriesInstanceUID", "1.2.{}", "differ in their Series Instance UID"),
        ("StudyInstanceUID", "9.2.3", "Study Instance UID is not a valid UID"),
        ("FrameOfReferenceUID", "anonymous", "Frame of Reference UID is not a valid UID"),
    ],
)
def test_a_source_that_cannot_be_referenced_gets_a_warning_instead(case, tmp_path, keyword, value, cause):
    result, _ = case("axial")
    headers = deepcopy(result.scan.headers)
    for index, header in enumerate(headers):
        setattr(header, keyword, value.format(index))
    report = write_results(replace(result, scan=replace(result.scan, headers=headers)), tmp_path)
    assert report["warnings"][-1].startswith("No seg.dcm or sr.dcm") and cause in report["warnings"][-1]
    assert not list(tmp_path.glob("*.dcm"))


@pytest.mark.parametrize(
    ("name", "window"),
    [("covid-negative", None), ("formats/gantry-tilt", None), ("formats/legacy-multiframe-ct", (-1000, 0))],
)
def test_real_series_give_valid_files(data, tmp_path, name, window):
    scan = read_scan(data / "dicom" / name, window=window)
    lungs = np.zeros(scan.hu.shape, np.uint8)
    lungs[:2, 5:20, 5:10] = 1
    write_results(result_of(scan=scan, lungs=lungs, infection=lungs, models=MODELS), tmp_path)
    assert {number: ml for number, (ml, _) in loaded(tmp_path).items()} == pytest.approx(volumes(tmp_path), abs=0.01)
    assert errors(tmp_path / "seg.dcm") + errors(tmp_path / "sr.dcm") == []


def test_a_compressed_seg_is_smaller_and_has_the_same_frames(case):
    plain, compressed = (case(kind)[1] / "seg.dcm" for kind in ("axial", "compressed"))
    assert compressed.stat().st_size < plain.stat().st_size / 3 and compressed.stat().st_size % 2 == 0
    np.testing.assert_array_equal(pydicom.dcmread(compressed).pixel_array, pydicom.dcmread(plain).pixel_array)
    np.testing.assert_array_equal(read_mask(compressed, case("compressed")[0].scan, segments=[1, 2]), arrays()[1])


@pytest.mark.parametrize("kind", ["axial", "compressed"])
def test_orthanc_stores_all_in_the_sources_study(case, kind, tmp_path):
    result, folder = case(kind)
    # Orthanc cannot be told which address to listen on, so it runs where loopback is the only one.
    isolated = [program("unshare"), "--net", "--map-root-user", sys.executable]
    client = [Path(__file__).with_name("orthanc_client.py"), program("Orthanc"), tmp_path]
    files = [*(folder / "in").iterdir(), *folder.glob("*.dcm")]
    run = subprocess.run([*isolated, *client, *files], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == {
        "studies": {result.scan.headers[0].StudyInstanceUID: {"CT": 13, "SEG": 1, "SR": 1, "DOC": 1, "OT": 2}},
        "sent": 18,
    }
    stored = pydicom.dcmread(tmp_path / "SEG.dcm")
    np.testing.assert_array_equal(stored.pixel_array, pydicom.dcmread(folder / "seg.dcm").pixel_array)
