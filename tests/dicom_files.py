"""Small synthetic DICOM series, made from an array of Hounsfield units.

write_series(folder, hu)                                  axial, head first, 2 x 2 x 5 mm
write_series(folder, hu, plane="coronal", syntax=RLE)     the same patient, stored another way
save(series(hu, SeriesNumber=3), folder)                  when the data sets need changing in between
"""

from copy import deepcopy
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

PLAIN, IMPLICIT, RLE = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless
JPEG_LOSSLESS, JPEG_LS, JPEG_2000 = uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless

# The upright axes (0 to the head, 1 to the back, 2 to the left) that a plane's slices, rows and columns run along, and
# whether they run backwards.
PLANES = {
    "axial": ((0, 1), (1, 1), (2, 1)),
    "feet first": ((0, -1), (1, 1), (2, -1)),
    "prone": ((0, 1), (1, -1), (2, -1)),
    "coronal": ((1, 1), (0, -1), (2, 1)),
    "sagittal": ((2, -1), (0, -1), (1, 1)),
}
_ENCODERS = {
    JPEG_LOSSLESS: lambda pixels: imagecodecs.jpeg8_encode(pixels.view("u2"), lossless=True, bitspersample=16),
    JPEG_LS: lambda pixels: imagecodecs.jpegls_encode(pixels.view("u2")),
    JPEG_2000: lambda pixels: imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", reversible=True),
}


def make_uid(*words):
    return uid.generate_uid(entropy_srcs=[str(word) for word in words])


def series(
    hu,
    *,
    spacing=(5.0, 2.0, 2.0),
    plane="axial",
    positions=None,
    tilt=0.0,
    slopes=1,
    intercept=-1024,
    signed=True,
    syntax=PLAIN,
    patient="P1",
    study=1,
    **tags,
):
    """
    One CT data set a slice. The first upright voxel lies at the patient's origin, whatever the plane.

    Args:
        hu: upright: (slice, row, column), running to the patient's head, back and left.
        spacing: mm along those axes.
        plane: a key of PLANES, or a value like one.
        positions: each stored slice's distance in mm from the first, for uneven spacing.
        tilt: the gantry's, in degrees.
        slopes: one for all slices, or one for each.
        tags: DICOM keywords to set on every slice; None removes one. The UIDs follow from patient, study, SeriesNumber.
    """
    axes = PLANES[plane] if isinstance(plane, str) else plane
    stored = np.asarray(hu).transpose([axis for axis, _ in axes])[tuple(slice(None, None, sign) for _, sign in axes)]
    through, down, across = (np.eye(3)[2 - axis] * sign for axis, sign in axes)
    steps = [spacing[axis] for axis, _ in axes]
    origin = sum(np.eye(3)[2 - axis] * (hu.shape[axis] - 1) * spacing[axis] * (sign < 0) for axis, sign in axes)
    down = down * np.cos(np.radians(tilt)) - through * np.sin(np.radians(tilt))
    positions = np.arange(len(stored)) * steps[0] if positions is None else positions
    number = tags.get("SeriesNumber", 2)

    datasets = []
    for index, (values, slope) in enumerate(zip(stored, np.broadcast_to(slopes, len(stored)), strict=True)):
        pixels = np.ascontiguousarray(np.rint((values.astype(float) - intercept) / slope), "i2" if signed else "u2")
        dataset = Dataset()
        attributes = {
            "SOPClassUID": uid.CTImageStorage,
            "SOPInstanceUID": make_uid(patient, study, number, index),
            "StudyInstanceUID": make_uid(patient, study),
            "SeriesInstanceUID": make_uid(patient, study, number),
            "FrameOfReferenceUID": make_uid(patient, study, "frame"),
            "PatientID": patient,
            "PatientName": f"Synthetic^{patient}",
            "PatientBirthDate": "",
            "PatientSex": "O",
            "StudyID": str(study),
            "StudyDate": "20200401",
            "StudyTime": "120000",
            "AccessionNumber": "",
            "ReferringPhysicianName": "",
            "Manufacturer": "Synthetic",
            "Modality": "CT",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "SeriesNumber": number,
            "SeriesDescription": "CHEST",
            "InstanceNumber": index + 1,
            "PositionReferenceIndicator": "",
            "ImagePositionPatient": _decimals(origin + through * positions[index]),
            "ImageOrientationPatient": _decimals([*across, *down]),
            "PixelSpacing": _decimals(steps[1:]),
            "SliceThickness": round(float(steps[0]), 6),
            "Rows": pixels.shape[0],
            "Columns": pixels.shape[1],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelRepresentation": int(signed),
            "RescaleSlope": float(slope),
            "RescaleIntercept": intercept,
        }
        dataset.update({keyword: value for keyword, value in (attributes | tags).items() if value is not None})
        _set_pixels(dataset, pixels[None], syntax)
        datasets.append(dataset)
    return datasets


def multiframe(datasets, syntax=PLAIN):
    """Uncompressed slices as one Enhanced CT data set, with the frames in the order given."""
    merged = deepcopy(datasets[0])
    merged.SOPClassUID = uid.EnhancedCTImageStorage
    merged.NumberOfFrames = len(datasets)
    shared = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    }
    per_frame = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    merged.SharedFunctionalGroupsSequence = [_groups(datasets[0], shared)]
    merged.PerFrameFunctionalGroupsSequence = [_groups(dataset, per_frame) for dataset in datasets]
    for keywords in (shared | per_frame).values():
        for keyword in keywords:
            del merged[keyword]
    _set_pixels(merged, np.stack([dataset.pixel_array for dataset in datasets]), syntax)
    return merged


def save(datasets, folder, name="{:03d}.dcm"):
    """Write data sets into a folder, which is made if need be. Returns their paths."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = [Path(folder) / name.format(index) for index in range(len(datasets))]
    for dataset, path in zip(datasets, paths, strict=True):
        dataset.save_as(path, enforce_file_format=True)
    return paths


def write_series(folder, hu, **options):
    """``series`` and ``save`` in one. Returns the folder."""
    save(series(hu, **options), folder)
    return Path(folder)


def _decimals(values):
    return [round(float(value), 6) for value in values]


def _groups(source, layout):
    groups = Dataset()
    for sequence, keywords in layout.items():
        item = Dataset()
        item.update({keyword: source[keyword].value for keyword in keywords})
        setattr(groups, sequence, [item])
    return groups


def _set_pixels(dataset, frames, syntax):
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = PLAIN if syntax == RLE else syntax
    if syntax in _ENCODERS:
        dataset.add_new("PixelData", "OB", encapsulate([bytes(_ENCODERS[syntax](frame)) for frame in frames]))
        dataset["PixelData"].is_undefined_length = True
    else:
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        dataset.add_new("PixelData", "OW", frames.astype(frames.dtype.newbyteorder(order)).tobytes())
    if syntax == RLE:
        dataset.compress(RLE, generate_instance_uid=False)
