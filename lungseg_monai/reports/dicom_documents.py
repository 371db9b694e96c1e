"""The PDF and the key slices as DICOM, for viewers that cannot show a Segmentation."""

from pathlib import Path

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from lungseg_monai.reports.dicom_source import copy_patient_and_study, new_instance, short_text
from lungseg_monai.reports.page import TITLE, Page
from lungseg_monai.reports.pdf_text import DEJAVU

_PDF_SERIES, _KEY_SERIES = 9003, 9004
_FONT_SIZE, _LINE, _LEAST_WIDTH = 13, 20, 480


def write_wrapped_pdf(page: Page, pdf: bytes, path: Path) -> None:
    source = page.result.scan.headers[0]
    document = hd.base.SOPClass(
        study_instance_uid=source.StudyInstanceUID,
        sop_class_uid=uid.EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        **new_instance(_PDF_SERIES, "Lung involvement report (research only)"),
    )
    document.ConversionType, document.AcquisitionDateTime = "WSD", None
    document.BurnedInAnnotation = "NO" if list(page.identity) == ["Case"] else "YES"
    document.DocumentTitle = TITLE
    document.ConceptNameCodeSequence = [hd.sr.CodedConcept.from_code(codes.LN.CTReport)]
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument, document.EncapsulatedDocumentLength = pdf + bytes(len(pdf) % 2), len(pdf)
    _save(document, source, path)


def write_key_slices(page: Page, folder: Path) -> None:
    """``key-1.dcm`` and on: one series of colour pictures, with no place in the patient, so not a scan."""
    source, series = page.result.scan.headers[0], uid.generate_uid(None)
    font = ImageFont.truetype(DEJAVU, _FONT_SIZE, layout_engine=ImageFont.Layout.BASIC)
    frame = None
    for number, (index, view) in enumerate(page.key_slices.items(), 1):
        frame = frame or _frame(page, view.blend.size, font)
        picture = frame.copy()
        picture.paste(view.blend, ((frame.width - view.blend.width) // 2, _LINE))
        ImageDraw.Draw(picture).text((4, _LINE / 2), page.caption(index), "white", font, "lm")
        identity = new_instance(_KEY_SERIES, "Lung involvement key slices (research only)")
        identity |= {"series_instance_uid": series, "instance_number": number}
        capture = hd.sc.SCImage(
            pixel_array=np.asarray(picture),
            photometric_interpretation="RGB",
            bits_allocated=8,
            coordinate_system="PATIENT",
            patient_orientation=("L", "P"),
            study_instance_uid=source.StudyInstanceUID,
            **identity,
        )
        capture.ConversionType, capture.BurnedInAnnotation, capture.BodyPartExamined = "WSD", "NO", "CHEST"
        capture.ImageComments = short_text(page.caption(index))
        _save(capture, source, folder / f"key-{number}.dcm")


def _frame(page: Page, size: tuple[int, int], font: ImageFont.FreeTypeFont) -> Image.Image:
    """What every capture has around its picture: the sides, the legend and the notice."""
    width, lines, x = max(size[0] + 2 * _LINE, _LEAST_WIDTH), 0, 4.0
    entries = []
    for name, colour in page.legend.items():
        words = f"■ {short_text(name)}"
        if x + font.getlength(words) > width:
            lines, x = lines + 1, 4.0
        entries.append((x, size[1] + (lines + 1.5) * _LINE, words, colour))
        x += font.getlength(words) + _LINE
    entries.append((4, size[1] + (lines + 2.5) * _LINE, "Not a medical device. For research only.", "white"))
    entries += [(5, _LINE + size[1] / 2, "R", "white"), (width - 14, _LINE + size[1] / 2, "L", "white")]
    frame = Image.new("RGB", (width, size[1] + (lines + 3) * _LINE))
    for x, y, words, colour in entries:
        ImageDraw.Draw(frame).text((x, y), words, colour, font, "lm")
    return frame


def _save(dataset: Dataset, source: Dataset, path: Path) -> None:
    copy_patient_and_study(source, dataset)
    dataset.save_as(path)
