import hashlib
import shutil

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.dicom.frames import frames_of
from lungseg_monai.scans.dicom.header import read_header
from lungseg_monai.scans.dicom.pixels import iter_pixels
from lungseg_monai.scans.files import File
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import (
    IMPLICIT,
    JPEG_2000,
    JPEG_LOSSLESS,
    JPEG_LS,
    PLAIN,
    RLE,
    multiframe,
    save,
    series,
    write_series,
)
from tests.scans.patient import HU, SPACING, VOXEL_ML, refusal, total_ml

COMPRESSED = [JPEG_LOSSLESS, JPEG_LS, JPEG_2000, RLE]
SYNTAXES = [PLAIN, IMPLICIT, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian, *COMPRESSED]


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("storage", [{"signed": True, "intercept": 0}, {"signed": False, "intercept": -1024}])
def test_every_compression_signed_or_not(tmp_path, syntax, storage):
    assert np.array_equal(read_scan(write_series(tmp_path, HU[:3], syntax=syntax, **storage)).hu, HU[:3])


@pytest.mark.parametrize("syntax", [PLAIN, *COMPRESSED])
def test_multiframe_with_shuffled_frames_and_their_own_slopes(tmp_path, syntax):
    datasets = series(HU, spacing=SPACING, plane="prone", slopes=[1, 0.5, 0.25] * 4)
    np.random.default_rng(0).shuffle(datasets)
    scan = read_scan(*save([multiframe(datasets, syntax)], tmp_path))
    assert np.array_equal(scan.hu, HU) and len(scan.headers) == 1
    assert total_ml(scan) == pytest.approx(HU.size * VOXEL_ML)


def test_slopes_that_differ_by_slice(tmp_path):
    assert np.array_equal(read_scan(write_series(tmp_path, HU, slopes=[1, 0.5, 0.1] * 4)).hu, HU)


def test_bits_above_the_stored_ones_are_ignored(tmp_path):
    datasets = series(HU, intercept=0, BitsStored=12, HighBit=11)
    for dataset, plane in zip(datasets, HU, strict=True):
        dataset.PixelData = (plane & 0x0FFF | 0x4000).tobytes()
    save(datasets, tmp_path)
    assert np.array_equal(read_scan(tmp_path).hu, HU)


@pytest.mark.parametrize(("signed", "stored", "vr"), [(True, -2000, "SS"), (False, 63536, "US"), (True, 1024, "SS")])
def test_padding_is_air_but_tissue_of_its_value_is_not(tmp_path, signed, stored, vr):
    hu, expected = HU.astype(int), HU.copy()
    hu[..., 3] = expected[..., 3] = 7
    hu[..., -1] = expected[..., -1] = 7
    hu[..., 9] = expected[..., 9] = 0
    hu[..., :3], expected[..., :3] = stored - 1024, -1024
    datasets = series(hu, signed=signed)
    for dataset in datasets:
        dataset.add_new("PixelPaddingValue", vr, stored)
    save(datasets, tmp_path)
    assert np.array_equal(read_scan(tmp_path).hu, expected)


def test_missing_optional_tags(tmp_path):
    keywords = "ImageType Manufacturer Modality SeriesNumber SeriesDescription InstanceNumber SliceThickness PatientID"
    keywords += " RescaleSlope RescaleIntercept StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID"
    scan = read_scan(write_series(tmp_path, HU, intercept=0, **dict.fromkeys(keywords.split())))
    assert np.array_equal(scan.hu, HU) and scan.warnings == ()


def test_a_lost_intercept_is_refused_and_can_be_given(tmp_path):
    write_series(tmp_path, HU, RescaleIntercept=None)
    assert "--rescale 1 -1024" in refusal(tmp_path)
    assert np.array_equal(read_scan(tmp_path, rescale=(1, -1024)).hu, HU)


@pytest.mark.parametrize("zipped", [False, True])
def test_long_private_tags_and_an_icon_before_the_pixels(tmp_path, zipped):
    datasets = series(HU[:3])
    for dataset in datasets:
        dataset.private_block(0x0009, "maker", create=True).add_new(1, "OB", bytes(100_000))
        dataset.IconImageSequence = [pydicom.Dataset(series(HU[:1, :4, :4])[0])]
    save(datasets, tmp_path / "ct")
    path = shutil.make_archive(tmp_path / "ct", "zip", tmp_path / "ct") if zipped else tmp_path / "ct"
    assert np.array_equal(read_scan(path).hu, HU[:3])


def test_old_files_with_no_preamble(tmp_path):
    for index, dataset in enumerate(series(HU)):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(index), implicit_vr=True)
    assert np.array_equal(read_scan(tmp_path).hu, HU)


@pytest.mark.parametrize("syntax", [PLAIN, *COMPRESSED])
def test_the_last_slice_cut_off_anywhere_is_refused(tmp_path, syntax):
    last = save(series(HU[:3], syntax=syntax), tmp_path)[-1]
    content = last.read_bytes()
    for kept in [*range(0, 1200, 37), len(content) - 600, len(content) - 12]:
        last.write_bytes(content[:kept])
        assert last.name in refusal(tmp_path)


@pytest.mark.parametrize("syntax", [PLAIN, JPEG_LOSSLESS])
def test_a_cut_off_multiframe_file_is_refused(tmp_path, syntax):
    (path,) = save([multiframe(series(HU), syntax)], tmp_path)
    path.write_bytes(path.read_bytes()[:-5000])
    assert "cut off" in refusal(path)


def test_a_short_jpeg_in_a_whole_file_is_refused(tmp_path):
    (dataset,) = series(HU[:1], syntax=JPEG_LOSSLESS)
    dataset.PixelData = encapsulate([get_frame(dataset.PixelData, 0)[:1000] + b"\xff\xd9"])
    assert "ends early" in refusal(*save([dataset], tmp_path))


@pytest.mark.parametrize("syntax", [PLAIN, JPEG_LOSSLESS, JPEG_LS, JPEG_2000])
def test_pixels_of_another_size_than_the_header_says_are_refused(tmp_path, syntax):
    assert "damaged" in refusal(write_series(tmp_path, HU[:2], syntax=syntax, Columns=30))


def test_an_unknown_compression_is_named(tmp_path):
    (dataset,) = series(HU[:1], syntax=JPEG_LS)
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    assert "Export it uncompressed" in refusal(*save([dataset], tmp_path))


@pytest.mark.parametrize("folder", ["jpeg2000-ct", "jpeg-ls-mr", "rle-mr", "enhanced-ct", "legacy-multiframe-ct"])
def test_real_files_decode_as_pydicom_has_them(data, folder):
    path = min((data / "dicom/formats" / folder).iterdir())
    header = read_header(File(path))
    frames = list(iter_pixels(header))
    assert np.array_equal(np.squeeze(frames), pydicom.dcmread(path).pixel_array)
    assert [frame.placed for frame in frames_of(header)] == [True] * len(frames)


def test_real_jpeg_lossless_decodes_as_gdcm_has_it(data):
    (pixels,) = iter_pixels(read_header(File(data / "dicom/covid/axial/1-128.dcm")))
    assert hashlib.sha256(pixels.astype("<i2")).hexdigest().startswith("b332226a02d3c89d")


def test_a_slope_that_is_no_number_is_refused(tmp_path):
    (path,) = save(series(HU[:1], slopes=0.5), tmp_path)
    path.write_bytes(path.read_bytes().replace(b"DS\x04\x000.5", b"DS\x04\x000x5"))
    assert "Rescale Slope is not a number" in refusal(path)


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")  # as outside pytest
def test_a_changed_byte_in_a_header_gives_a_scan_or_one_line(tmp_path):
    path = save(series(HU[:3], syntax=JPEG_LOSSLESS), tmp_path)[1]
    content, random = path.read_bytes(), np.random.default_rng(0)
    for place, value in zip(random.integers(128, 1400, 100), random.integers(256, size=100), strict=True):
        path.write_bytes(content[:place] + bytes([value]) + content[place + 1 :])
        try:
            assert read_scan(tmp_path).hu.shape[1:] == HU.shape[1:]
        except InputError as error:
            assert "\n" not in str(error)
