"""A volume file of any format."""

from lungseg_monai.scans import nifti, voxels
from lungseg_monai.scans.files import File
from lungseg_monai.scans.metaimage import read_metaimage
from lungseg_monai.scans.nrrd import read_nrrd
from lungseg_monai.scans.volume import Volume

VOLUME_FORMATS = ("nifti", "nrrd", "metaimage")


def read_volume(file: File, *, labels: bool = False) -> Volume:
    """With ``labels``, the layers of a 3D Slicer segmentation are merged."""
    if file.format == "nrrd":
        return read_nrrd(file, labels=labels)
    return read_metaimage(file) if file.format == "metaimage" else nifti.read_nifti(file)


def data_files(file: File) -> list[File]:
    """Where a header that is a file of its own keeps its voxels."""
    return nifti.data_files(file) if file.format == "nifti" else voxels.data_files(file)
