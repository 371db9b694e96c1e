"""How a PACS learns that a result has been replaced. It cannot be made to delete one, so there are three signs.

The new series' descriptions give their revision, the new SR names the old as its predecessor, and a rejection note
(IHE's Imaging Object Change Management) lists the old objects, which an archive that knows such notes then hides.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import highdicom as hd
from pydicom import Dataset, dcmread
from pydicom.sr.codedict import codes

from lungseg_monai.node.record import Instance
from lungseg_monai.reports.dicom_source import copy_patient_and_study, new_instance, short_text

_NOTE_SERIES_NUMBER = 9099


def instance_of(path: Path) -> Instance:
    dataset = dcmread(path, specific_tags=["SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID"])
    return Instance(dataset.SeriesInstanceUID, dataset.SOPClassUID, dataset.SOPInstanceUID)


def mark_revision(path: Path, revision: int, earlier: Collection[Instance]) -> None:
    """Change a new result's file to say that it follows ``earlier``."""
    dataset = dcmread(path)
    dataset.SeriesDescription = short_text(f"Rev. {revision}: {dataset.get('SeriesDescription', '')}")
    predecessors = [one for one in earlier if one.sop_class == dataset.SOPClassUID]
    if dataset.Modality == "SR" and predecessors:
        study = Dataset()
        study.StudyInstanceUID = dataset.StudyInstanceUID
        study.ReferencedSeriesSequence = list(map(_series_reference, predecessors))
        dataset.PredecessorDocumentsSequence = [study]
    dataset.save_as(path)


def write_rejection_note(stale: Sequence[Instance], image: Dataset, path: Path) -> None:
    """``image`` is any of the study's."""
    objects = [_stand_in(instance, image) for instance in stale]
    content = hd.ko.KeyObjectSelection(
        codes.DCM.RejectedForQualityReasons, objects, description="These results are out of date. Do not use them."
    )
    note = hd.ko.KeyObjectSelectionDocument(
        objects, content, **new_instance(_NOTE_SERIES_NUMBER, "Earlier lung results withdrawn")
    )
    copy_patient_and_study(image, note)
    note.save_as(path)


def _series_reference(instance: Instance) -> Dataset:
    series, item = Dataset(), Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = instance.sop_class, instance.uid
    series.SeriesInstanceUID, series.ReferencedSOPSequence = instance.series, [item]
    return series


def _stand_in(instance: Instance, image: Dataset) -> Dataset:
    """What highdicom asks of an object that is referred to. Rows and columns tell it that one is an image."""
    dataset = Dataset()
    copy_patient_and_study(Dataset(), dataset)
    dataset.StudyInstanceUID = image.StudyInstanceUID
    dataset.SeriesInstanceUID, dataset.SOPClassUID, dataset.SOPInstanceUID = instance
    if "Image" in dataset.SOPClassUID.name or "Segmentation" in dataset.SOPClassUID.name:
        dataset.Rows = dataset.Columns = 1
    return dataset
