import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from pydicom.fileset import FileSet

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.names import safe_name
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import JPEG_LOSSLESS, save, series, write_series
from tests.scans.patient import HU, nifti, refusal


def names(*inputs):
    return [source.name for source in find_cases(inputs)]


def zipped(folder, path):
    return path.with_name(os.path.basename(shutil.make_archive(path.with_suffix(""), "zip", folder)))


@pytest.fixture
def export(tmp_path):
    """One study as a PACS burns it: a DICOMDIR, nested folders with no extensions, a scout, a viewer and litter."""
    folder = tmp_path / "Müller CT 1.2"
    disc = FileSet()
    for dataset in series(HU, syntax=JPEG_LOSSLESS) + series(HU[:1], SeriesNumber=1, ImageType=["LOCALIZER"]):
        disc.add(dataset)
    disc.write(folder)
    disc._stage["t"].cleanup()  # pydicom has no call for this, and would leave it to the collector.
    (folder / "viewer").mkdir()
    Image.new("RGB", (8, 8), "blue").save(folder / "viewer" / "logo.png")
    (folder / "viewer" / "run.exe").write_bytes(b"MZ" + bytes(500))
    inner = folder / "PT000000" / "ST000000" / "SE000000"
    for name, content in {"README.TXT": b"Hello", "EMPTY": b"", "._IM000000": b"\0\5", "X": b"\x08\0" * 99}.items():
        (inner / name).write_bytes(content)
    return folder


@pytest.mark.parametrize("form", ["folder", "DICOMDIR", "zip", "dot"])
def test_an_export_is_one_case(export, monkeypatch, form):
    monkeypatch.chdir(export)
    given = {"folder": f"{export}/", "DICOMDIR": export / "DICOMDIR", "dot": "."}.get(form)
    (source,) = find_cases([given or zipped(export, export.with_name(f"{export.name}.zip"))])
    scan = read_scan(pickle.loads(pickle.dumps(source)))
    assert source.name == scan.name == "Müller CT 1.2" and source.path.is_absolute()
    assert np.array_equal(scan.hu, HU)
    assert [warning.split(":")[0] for warning in scan.warnings] == ["Pictures beside the DICOM files were passed over"]


@pytest.mark.parametrize("pack", [False, True])
def test_a_folder_of_many_is_many_cases(tmp_path, pack):
    root = tmp_path / "cohort"
    write_series(root / "anna" / "study" / "series", HU, patient="A")
    write_series(root / "bert" / "march", HU + 1, patient="B", study=1)
    write_series(root / "bert" / "april", HU + 2, patient="B", study=2)
    nifti(root / "carl.v2.nii.gz", HU + 3)
    Image.new("L", (8, 8)).save(root / "slice.png")
    Image.new("L", (8, 8)).save(root / "bert" / "march" / "preview.jpg")
    write_series(root / "dose", HU[:1], patient="A", study=9, Modality="SR")
    sources = {source.name: source for source in find_cases([zipped(root, tmp_path / "all.zip") if pack else root])}
    assert set(sources) == {"anna", "march", "april", "carl.v2", "slice"}
    for added, name in enumerate(["anna", "march", "april", "carl.v2"]):
        assert np.array_equal(read_scan(sources[name]).hu, HU + added)
    assert "holds 5 cases" in refusal(root)


def test_patients_mixed_in_one_folder_are_told_apart_and_not_named(tmp_path):
    save(series(HU, patient="Anna") + series(HU + 1, patient="Bert"), tmp_path / "mixed")
    sources = find_cases([tmp_path / "mixed"])
    assert sorted(read_scan(source).hu[0, 0, 0] - HU[0, 0, 0] for source in sources) == [0, 1]
    assert len({source.name for source in sources}) == len({source.origin for source in sources}) == 2
    assert all(source.name.startswith("mixed_") and "Anna" not in repr(source) for source in sources)


def test_zips_in_a_folder(tmp_path):
    (tmp_path / "in").mkdir()
    zipped(write_series(tmp_path / "ct", HU), tmp_path / "in" / "anna.zip")
    with zipfile.ZipFile(tmp_path / "in" / "viewer.zip", "w") as archive:
        archive.writestr("manual.txt", "Hello")
    assert names(tmp_path / "in") == ["anna"]
    assert np.array_equal(read_scan(tmp_path / "in").hu, HU)


def test_inputs_with_one_name_get_different_names_in_any_order(tmp_path):
    paths = [
        tmp_path / name for name in ("a/ct.nii", "b/CT.nii", "c/ct.nii", "c/ct.png", "d/x/é.nii", "e/x/e\u0301.nii")
    ]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = names(*paths)
    assert found[:2] == ["a_ct", "b_CT"] and found[4:] == ["d_x_é", "e_x_é"]
    assert len({name.casefold() for name in found}) == len(paths)
    assert names(*paths[::-1]) == found[::-1]
    assert names(paths[0], paths[0].parent, paths[0]) == ["ct"]


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("Søren's 1.2.840", "Søren's 1.2.840"),
        ("..", "case"),
        (".hidden. ", "hidden"),
        ('a/b\\c:"\n\udcff', "a_b_c____"),
        ("NUL", "_NUL"),
        ("Cohort.csv", "_Cohort.csv"),
        ("x" + "é" * 200, "x" + "é" * 59),
    ],
)
def test_safe_names(name, safe):
    assert safe_name(name) == safe


def test_our_results_inside_the_input_are_not_input(tmp_path):
    folder = write_series(tmp_path / "ct", HU)
    (before,) = find_cases([folder])
    result = write_series(folder / "out" / "ct", HU[:1], SeriesNumber=9)
    (result / ".lungseg-case.json").touch()
    nifti(result / "lungs.nii.gz")
    (folder / "out" / "cohort.csv").write_text("case\n")
    assert find_cases([folder]) == [before]


def test_links_are_followed_but_not_in_circles(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "ct").symlink_to(write_series(tmp_path / "ct", HU))
    (tmp_path / "in" / "loop").symlink_to(tmp_path / "in")
    os.mkfifo(tmp_path / "in" / "pipe")
    scan = read_scan(tmp_path / "in")
    assert np.array_equal(scan.hu, HU) and scan.warnings == ()


def test_the_fingerprint_follows_the_files_and_the_series_but_not_the_path(tmp_path):
    def fingerprint(path, **options):
        return find_cases([path], **options)[0].fingerprint()

    first = fingerprint(write_series(tmp_path / "a", HU))
    folder = (tmp_path / "a").rename(tmp_path / "b")
    assert fingerprint(folder) == first != fingerprint(folder, series="2")
    os.utime(folder / "003.dcm", (0, 0))
    assert fingerprint(folder) != first


def test_each_bad_input_is_a_case_that_says_why(tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("notes.txt", "text.dcm", "broken.zip"):
        (tmp_path / name).write_text("Hello")
    with zipfile.ZipFile(tmp_path / "nested.zip", "w") as archive:
        archive.writestr("inner.zip", "")
    causes = {
        "absent": "no such file",
        "empty": "holds no scan",
        "notes.txt": "holds no scan",
        "text.dcm": "is not DICOM",
        "broken.zip": "cannot be read as a zip",
        "nested.zip": "zip inside a zip",
    }
    for source, cause in zip(find_cases([tmp_path / name for name in causes]), causes.values(), strict=True):
        assert source.fingerprint()
        with pytest.raises(InputError, match=cause):
            read_scan(source)


def test_a_bad_file_is_litter_above_one_study_but_a_case_among_several(tmp_path):
    write_series(tmp_path / "good", HU)
    (tmp_path / "bad.dcm").touch()
    assert "could not be read" in read_scan(tmp_path).warnings[0]
    nifti(tmp_path / "other.nii")
    bad, good, _ = find_cases([tmp_path])
    assert (bad.name, good.name) == ("bad", "good") and np.array_equal(read_scan(good).hu, HU)
    with pytest.raises(InputError, match="bad.dcm.*cut off"):
        read_scan(bad)


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [("file_size", 2**36, "past the limit"), ("flag_bits", 1, "password"), ("compress_type", 9, "Unpack it")],
)
def test_a_zip_is_refused_from_its_directory(tmp_path, field, value, words):
    with zipfile.ZipFile(tmp_path / "ct.zip", "w") as archive:
        archive.writestr("ct.nii", "")
        setattr(archive.filelist[0], field, value)
    assert words in refusal(tmp_path / "ct.zip")


def test_a_changed_byte_in_a_zip_is_caught(tmp_path):
    with zipfile.ZipFile(tmp_path / "ct.zip", "w") as archive:
        for path in save(series(np.tile(HU[:3], (1, 3, 3))), tmp_path / "ct"):
            archive.write(path, path.name)
    content = bytearray((tmp_path / "ct.zip").read_bytes())
    content[20_000] ^= 1
    (tmp_path / "ct.zip").write_bytes(content)
    assert "CRC" in refusal(tmp_path / "ct.zip")


def test_no_scan_drops_out_of_a_cohort_for_its_format(tmp_path):
    save(series(HU), tmp_path / "a", "{:03d}.img")
    for name in ("a/mask.npy", "b.tif", "c.npy", "d.tar.gz", "e.img", "notes.txt"):
        (tmp_path / name).write_bytes(bytes(200))
    dicom, *failed = find_cases([tmp_path])
    scan = read_scan(dicom)
    assert np.array_equal(scan.hu, HU) and "formats that are not read" in scan.warnings[0]
    assert [source.name for source in failed] == list("bcde")
    for source, cause in zip(failed, [".tif files are not", ".npy files are not", "Unpack it", "no .hdr"], strict=True):
        assert cause in source.problem
