import numpy as np
import pytest
from PIL import Image

from lungseg_monai.scans.read import read_scan
from tests.scans.patient import HU, refusal

GREY = np.add.outer(np.arange(0, 128, 4), np.linspace(0, 131, 48)).astype(np.uint8)
EXPECTED = np.rint(GREY / 255 * 1500 - 1250).clip(-1024)[None]


def saved(image, path, **options):
    image.save(path, **options)
    return path


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "P"])
def test_every_mode_gives_the_lung_window(tmp_path, mode):
    scan = read_scan(saved(Image.fromarray(GREY).convert(mode), tmp_path / "slice.png"))
    assert np.array_equal(scan.hu, EXPECTED)
    assert (scan.kind, scan.grid.measured, scan.warnings) == ("picture", False, ())


def test_a_palette_is_looked_up(tmp_path):
    image = Image.fromarray(255 - GREY)
    image.putpalette(np.repeat(np.arange(256)[::-1], 3).tolist())
    assert np.array_equal(read_scan(saved(image, tmp_path / "slice.png")).hu, EXPECTED)


def test_transparent_is_black(tmp_path):
    image = Image.fromarray(np.dstack([GREY, np.where(GREY > 200, 0, 255).astype(np.uint8)]))
    assert np.array_equal(read_scan(saved(image, tmp_path / "slice.png")).hu, np.where(GREY > 200, -1024, EXPECTED))


def test_a_jpeg_is_turned_as_its_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(Image.fromarray(np.rot90(GREY)), tmp_path / "slice.JPG", exif=exif, quality=98)
    assert abs(read_scan(path).hu - EXPECTED).max() < 20


def test_another_window(tmp_path):
    scan = read_scan(saved(Image.fromarray(GREY), tmp_path / "slice.png"), window=(-1000, 20))
    assert np.array_equal(scan.hu[0], GREY * 4.0 - 1000) and scan.series["window"] == [-1000, 20]


def test_sixteen_bits_that_span_a_window(tmp_path):
    assert np.array_equal(read_scan(saved(Image.fromarray(GREY * np.uint16(257)), tmp_path / "a.png")).hu, EXPECTED)


@pytest.mark.parametrize("offset", [1024, 32768])
def test_sixteen_bits_of_shifted_hu_need_rescale(tmp_path, offset):
    path = saved(Image.fromarray((HU[0] + float(offset)).astype(np.uint16)), tmp_path / "slice.png")
    assert "--rescale" in refusal(path)
    assert np.array_equal(read_scan(path, rescale=(1, -offset)).hu, HU[:1])


def test_colour_is_a_warning_if_little_and_a_refusal_if_much(tmp_path):
    colours = np.dstack([GREY] * 3)
    colours[:2] = 255, 0, 0
    assert "coloured marks" in read_scan(saved(Image.fromarray(colours), tmp_path / "arrow.png")).warnings[0]
    colours[:20] = 255, 0, 0
    assert "colour picture" in refusal(saved(Image.fromarray(colours), tmp_path / "photo.png"))


@pytest.mark.parametrize("name", ["slice.png", "slice.jpg"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_cut_off_picture_is_refused(tmp_path, name, share):
    path = saved(Image.fromarray(HU[0].astype(np.uint8)), tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert "export it again" in refusal(path)


def test_the_size_limit(tmp_path):
    assert "past the limit" in refusal(saved(Image.new("1", (8200, 8200)), tmp_path / "poster.png"))
