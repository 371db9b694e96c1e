"""Any input to one checked scan."""

from pathlib import Path

from lungseg_monai.scans.files import File, split_extension
from lungseg_monai.scans.hounsfield import Pair, check_options, compose, to_hounsfield
from lungseg_monai.scans.nifti import read_nifti
from lungseg_monai.scans.picture import read_picture
from lungseg_monai.scans.scan import Scan


def read_scan(
    source: str | Path, *, series: str | None = None, window: Pair | None = None, rescale: Pair | None = None
) -> Scan:
    check_options(window, rescale)
    file = File(Path(source))
    name = split_extension(file.name)[0]
    if file.format == "picture":
        return read_picture(file, name=name, window=window, rescale=rescale)
    volume = read_nifti(file)
    upright = volume.grid.to_upright(volume.stored)
    hu, warnings = to_hounsfield(file, upright, scaling=compose(volume.scaling, rescale), window=window, in_place=True)
    return Scan(
        name=name,
        kind="volume",
        hu=hu,
        grid=volume.grid,
        series={"format": volume.format},
        warnings=volume.warnings + warnings,
    )
