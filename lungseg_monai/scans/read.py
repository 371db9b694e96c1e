"""Any input to one checked scan."""

from dataclasses import replace
from pathlib import Path

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.dicom.read import read_dicom
from lungseg_monai.scans.files import File
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.hounsfield import Pair, check_options, compose, to_hounsfield
from lungseg_monai.scans.picture import read_picture
from lungseg_monai.scans.source import Source
from lungseg_monai.scans.volume import Volume
from lungseg_monai.scans.volume_files import read_volume


def read_scan(
    source: Source | str | Path, *, series: str | None = None, window: Pair | None = None, rescale: Pair | None = None
) -> Scan:
    """Read one case, or raise InputError.

    Args:
        source: from ``find_cases``, or the path of a file, folder or zip that holds one case.
        series: the number or UID of the DICOM series to read, in place of the one that the rule would choose.
        window: the HU of black and white, for a picture or for a volume that runs from 0 to 1 or to 255.
        rescale: the slope and intercept that make HU of the file's values, after the file's own scaling.
    """
    check_options(window, rescale)
    if not isinstance(source, Source):
        source = _only_case(source)
    if source.problem:
        raise InputError(source.problem)
    if source.kind == "dicom":
        wanted = source.series if series is None else series
        scan = read_dicom(source, series=None if wanted is None else str(wanted), window=window, rescale=rescale)
    elif source.files[0].format == "picture":
        scan = read_picture(source.files[0], name=source.name, window=window, rescale=rescale)
    else:
        file = source.files[0]
        scan = scan_of(read_volume(file), source.name, window=window, rescale=rescale, file=file)
    told = {} if rescale is None else {"rescale": list(rescale)}
    return replace(scan, series=scan.series | told, warnings=scan.warnings + source.warnings)


def _only_case(path: str | Path) -> Source:
    first, *others = find_cases([path])
    if others:
        raise InputError(
            f"{path}: holds {len(others) + 1} cases ({first.name}, {others[0].name}{' ...' if others[1:] else ''}), "
            "where one is needed. Give the file or folder of one."
        )
    return first


def scan_of(
    volume: Volume, name: str, *, window: Pair | None = None, rescale: Pair | None = None, file: File | None = None
) -> Scan:
    """A volume as a checked scan. Its voxels are left as they are, unless they have just been read from ``file``."""
    check_options(window, rescale)
    upright, scaling = volume.grid.to_upright(volume.stored), compose(volume.scaling, rescale)
    hu, warnings = to_hounsfield(file or name, upright, scaling=scaling, window=window, in_place=file is not None)
    series = {"format": volume.format}
    return Scan(name=name, kind="volume", hu=hu, grid=volume.grid, series=series, warnings=volume.warnings + warnings)
