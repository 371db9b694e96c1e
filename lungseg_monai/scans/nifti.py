"""NIfTI-1 and NIfTI-2, plain or gzipped, as one file or as a pair of .hdr and .img."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from isal import igzip
from nibabel import AnalyzeHeader, Nifti1Header, Nifti2Header, aff2axcodes

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.files import File, reading, split_extension
from lungseg_monai.scans.volume import Volume, check_affine, check_data_file, identity_warnings, spatial_shape

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # By NIfTI's codes: metres and micrometres. No unit means millimetres.


def read_nifti(file: File) -> Volume:
    """``file`` is a .nii, or the .hdr of a pair."""
    with reading(file, "NIfTI"):
        with _unzipped(file) as stream:
            header = _header(file, stream)
        shape = spatial_shape(file, header.get_data_shape())
        dtype = header.get_data_dtype()
        if dtype.kind not in "iuf":
            raise InputError(f"{file}: holds colours or complex numbers. Export the scan with one value a voxel.")
        affine, warnings = _affine(file, header)
        slope, intercept = header.get_slope_inter()

        (data,) = data_files(file) or [file]
        check_data_file(file, data)
        with _unzipped(data) as stream:
            stream.seek(max(header.get_data_offset(), header.single_vox_offset if data == file else 0))
            planes = np.empty(shape[::-1], dtype)
            for plane in planes:
                content = stream.read(plane.nbytes)
                if len(content) < plane.nbytes:
                    raise EOFError("it ends before its last slice")
                plane[...] = np.frombuffer(content, dtype).reshape(plane.shape)
            stream.read(1)  # gzip checks its CRC only at the end.
    return Volume(
        stored=planes.T,
        grid=Grid(shape=shape, affine=affine, measured=len(header.get_data_shape()) > 2),
        format="NIfTI",
        scaling=(1.0, 0.0) if slope is None else (slope, intercept),
        warnings=warnings,
    )


def data_files(file: File) -> list[File]:
    """The .img of a .hdr."""
    return [_partner(file, ".img")] if split_extension(file.name)[1].startswith(".hdr") else []


def header_of(file: File) -> File:
    """The .hdr of an .img that has one. Any other file is its own header."""
    is_image = file.name.lower().endswith((".img", ".img.gz"))
    return header if is_image and (header := _partner(file, ".hdr")).exists() else file


def _partner(file: File, extension: str) -> File:
    """The other file of a pair. Either may be gzipped."""
    stem = file.name.removesuffix(".gz").rpartition(".")[0]
    files = [file.sibling(stem + case + zipped) for case in (extension, extension.upper()) for zipped in ("", ".gz")]
    return next((partner for partner in files if partner.exists()), files[0])


@contextmanager
def _unzipped(file: File) -> Iterator[IO[bytes]]:
    with file.open() as raw:
        # Browsers unzip a download and keep its name. Bare voxels may begin like anything.
        zipped = raw.read(2) == b"\x1f\x8b" and not file.name.lower().endswith(".img")
        raw.seek(0)
        yield igzip.open(raw) if zipped else raw  # type: ignore[misc]


def _header(file: File, stream: IO[bytes]) -> Any:
    block = stream.read(Nifti2Header.sizeof_hdr)
    for kind in (Nifti1Header, Nifti2Header):
        if kind.may_contain_header(block):
            # nibabel's checks would turn a spacing of 0 into 1 mm.
            return kind(block[: kind.sizeof_hdr], check=False)
    if AnalyzeHeader.may_contain_header(block):
        raise InputError(
            f"{file}: is Analyze 7.5, which has no orientation, so left cannot be told from right. "
            "Use the DICOM files, or convert them again with dcm2niix."
        )
    raise InputError(f"{file}: does not begin with a NIfTI header. Copy or export it again.")


def _affine(file: File, header: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """The sform if there is one, else the qform, in millimetres."""
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    header["pixdim"][1:4] = np.abs(header["pixdim"][1:4])
    if header["dim"][0] == 2 and header["pixdim"][3] == 0:
        header["pixdim"][3] = 1
    sform, qform = header.get_sform(coded=True)[0], header.get_qform(coded=True)[0]
    if sform is None and qform is None:
        raise InputError(
            f"{file}: has no orientation (its qform and sform codes are 0), so left cannot be told from right. "
            "Use the DICOM files, or convert them again with dcm2niix."
        )
    affine = (qform if sform is None else sform).copy()
    affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0)
    check_affine(file, affine)

    warnings = identity_warnings(affine)
    if sform is not None and qform is not None and (difference := _difference(sform, qform)):
        warnings += (f"The file's qform and sform disagree on {difference}. The sform was used.",)
    return affine, warnings


def _difference(sform: np.ndarray, qform: np.ndarray) -> str | None:
    """What the two disagree on. A qform cannot hold shear, so a tilted scan's may lean a little."""
    if not np.isfinite(qform).all() or aff2axcodes(sform) != aff2axcodes(qform):
        return "which way the patient lies, so check right and left"
    if not np.allclose(np.linalg.norm(sform[:3, :3], axis=0), np.linalg.norm(qform[:3, :3], axis=0), rtol=0.01):
        return "the size of a voxel, so check the millilitres"
    if not np.allclose(sform[:3, 3], qform[:3, 3], atol=0.1):
        return "the scan's position"
    return None
