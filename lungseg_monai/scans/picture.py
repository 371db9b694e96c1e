"""PNG and JPEG slices, and PNG masks. Both are read as a viewer shows them, after any EXIF rotation."""

import numpy as np
from PIL import Image, ImageOps

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.core.scan import LUNG_WINDOW, Scan
from lungseg_monai.scans.files import File, reading
from lungseg_monai.scans.hounsfield import AIR, Pair, scale_into, to_hounsfield, window_scaling
from lungseg_monai.scans.limits import check_size
from lungseg_monai.scans.volume import Volume


def read_picture(file: File, *, name: str, window: Pair | None, rescale: Pair | None) -> Scan:
    image, format = _load(file)
    grey, warnings = _grey(file, image)
    series: dict[str, object] = {"format": format}
    if rescale is not None:
        hu, _ = to_hounsfield(file, grey[None], scaling=rescale)
    else:
        deep = grey.dtype != np.uint8
        if deep and (grey.max() < 2**13 or grey.min() >= 2**14 or (window is None and grey.max() < 3 * 2**14)):
            raise InputError(
                f"{file}: this 16-bit picture holds {grey.min()} to {grey.max()}, so it does not span a window. "
                "Say how to get HU with --rescale SLOPE INTERCEPT, such as --rescale 1 -1024 or --rescale 1 -32768."
            )
        window = window or LUNG_WINDOW
        series["window"] = list(window)
        hu = np.empty((1, *grey.shape), np.int16)
        scale_into(hu[0], grey, window_scaling(window, 65535 if deep else 255))
        np.maximum(hu, AIR, out=hu)
    grid = Grid.of_picture(width=image.width, height=image.height)
    return Scan(name=name, kind="picture", hu=hu, grid=grid, series=series, warnings=warnings)


def read_picture_labels(file: File) -> Volume:
    """A mask's values: the grey levels or, with a palette, its indices."""
    image, format = _load(file)
    if format != "PNG":
        raise InputError(f"{file}: JPEG blurs a mask's values. Save the mask as PNG.")
    if image.mode in ("RGB", "RGBA", "LA"):
        colours = np.asarray(image.convert("RGBA"))
        values = np.where(colours[..., 3] > 0, colours[..., 0], 0)
        if np.ptp(colours[..., :3], axis=-1)[colours[..., 3] > 0].any():
            raise InputError(f"{file}: the mask is in colour. Save it in grey or with a palette, one value a label.")
    else:
        values = np.asarray(image)
    return Volume(
        stored=values.T[..., None], grid=Grid.of_picture(width=image.width, height=image.height), format=format
    )


def _load(file: File) -> tuple[Image.Image, str]:
    with reading(file, "PNG or JPEG"), file.open() as stream:
        try:
            image = Image.open(stream, formats=("PNG", "JPEG"))
        except Image.DecompressionBombError as error:
            raise InputError(f"{file}: is past the limit of 8192 x 8192 pixels. Scale it down.") from error
        except Image.UnidentifiedImageError as error:
            raise InputError(f"{file}: is not a PNG or JPEG picture. Copy or export it again.") from error
        check_size(file, image.size)
        if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{file}: is an animation. Save each slice as a picture of its own.")
        image.load()
        return ImageOps.exif_transpose(image), "PNG" if image.format == "PNG" else "JPEG"


def _grey(file: File, image: Image.Image) -> tuple[np.ndarray, tuple[str, ...]]:
    """Grey levels, with anything transparent as black."""
    if image.mode == "L" or image.mode.startswith("I"):
        return np.asarray(image), ()
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    red, green, blue = (np.asarray(band, dtype=np.int16) for band in flat.split()[:3])
    coloured = np.mean((abs(red - green) > 32) | (abs(blue - green) > 32))
    if coloured > 0.2:
        raise InputError(f"{file}: is a colour picture, not a CT slice. Export the slice in grey, with no overlay.")
    warning = "The picture has coloured marks, which were read as grey and may change the result."
    return np.asarray(flat.convert("L")), (warning,) if coloured > 0.001 else ()
