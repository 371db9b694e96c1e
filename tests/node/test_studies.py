"""From images in to one right result out."""

import json
import logging
import subprocess
from copy import deepcopy

import nibabel
import numpy as np
import pytest
from pydicom import uid

from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.node.spool import Spool
from tests.dicom_files import IMPLICIT, JPEG_2000, JPEG_LOSSLESS, JPEG_LS, PLAIN, RLE, multiframe
from tests.node.nodes import NOTE, WHOLE_ML, BoxJob, chest, node, until, withdrawn
from tests.reports.phantom import program


def test_a_study_gives_segments_files_and_names_no_patient(site, pacs, finished, caplog, capsys):
    caplog.set_level(logging.DEBUG, "lungseg_monai")
    images = chest()
    site.finishes(images)

    folder = site.folder(images)
    assert {path.name for path in folder.iterdir()} == {path.name for path in finished.iterdir()}
    assert site.lung_ml(images) == WHOLE_ML
    assert pacs.uids(images) == sorted(site.results(images))
    assert folder.name in until(lambda: (site.out / "cohort.csv").exists() and (site.out / "cohort.csv").read_text())
    until(lambda: "sent to PACS" in caplog.text)
    assert main(["status", str(site.out)]) == 0
    status, ours = capsys.readouterr().out, [one.getMessage() for one in caplog.records if "lungseg" in one.name]
    assert f"{folder.name}  done" in status and "The node is running: 0 waiting" in status
    said = str([status, ours, list(site.out.rglob("*")), site.record(images)])
    assert not any(word in said for word in ("Lovelace", "MRN4711", images[0].StudyInstanceUID))


def test_slices_in_any_syntax_and_order_are_one_scan(site):
    syntaxes = [PLAIN, IMPLICIT, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]
    syntaxes += [RLE, JPEG_LOSSLESS, JPEG_LS, JPEG_2000]
    versions = [chest(2, syntax=syntax) for syntax in syntaxes]
    images = [versions[index % len(versions)][index] for index in np.random.default_rng(0).permutation(13)]
    site.finishes(images)
    assert site.lung_ml(images) == WHOLE_ML


def test_a_multi_frame_image_is_a_scan(site):
    images = [multiframe(chest(3))]
    site.finishes(images)
    assert site.lung_ml(images) == WHOLE_ML


def test_repeats_scouts_and_our_own_results_send_nothing_more(site, pacs):
    images = chest(4)
    first, sent = site.finishes(images), pacs.uids(images)

    assert set(site.store(pacs.of(images))) == {0}
    assert site.record(images) == first
    scout = chest(4, SeriesNumber=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:1]
    again = site.finishes([*images[:3], *chest(4, syntax=JPEG_LS)[3:6], *scout])
    assert again.revision == 1 and pacs.uids(images) == sent == sorted(site.results(images))


def test_late_slices_replace_the_result_and_withdraw_the_stale_one(site, pacs, tmp_path):
    images = chest(5)
    site.finishes(images[:7])
    stale = site.results(images)
    assert site.lung_ml(images) == 320
    site.finishes(images[5:])

    fresh = site.results(images)
    [note] = [one for one in pacs.of(images) if one.SOPClassUID == NOTE]
    assert site.lung_ml(images) == WHOLE_ML and len(list(site.out.glob(f"{site.folder(images).name}*"))) == 1
    assert pacs.uids(images) == sorted([*stale, *fresh, note.SOPInstanceUID])
    assert withdrawn(note) == sorted(stale) and note.ConceptNameCodeSequence[0].CodeValue == "113001"
    assert note.PatientName == "Lovelace^Ada"
    assert all(one.SeriesDescription.startswith("Rev. 2: ") for one in fresh.values())
    [report] = [one for one in fresh.values() if one.Modality == "SR"]
    [earlier] = report.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    assert stale[earlier.ReferencedSOPInstanceUID].Modality == "SR"
    note.save_as(tmp_path / "note.dcm", enforce_file_format=True)
    for path in (tmp_path / "note.dcm", site.folder(images) / "sr.dcm"):
        assert "Error" not in subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr

    # A slice that contradicts another leaves no result standing, and the note lists nothing twice.
    contradiction = deepcopy(images[4])
    contradiction.SOPInstanceUID, contradiction.PixelData = uid.generate_uid(), images[0].PixelData
    assert "different images at one position" in site.finishes([contradiction], "failed").failure
    assert withdrawn(pacs.of(images)[-1]) == sorted(fresh) and not site.folder(images).exists()


def test_a_corrected_mask_is_taken_up_once_when_an_image_comes_again(site, pacs):
    images = chest(13)
    site.finishes(images)
    mask = nibabel.load(path := site.folder(images) / "infection.nii.gz")
    nibabel.save(nibabel.Nifti1Image(np.zeros(mask.shape, np.uint8), mask.affine), path)
    assert site.report(images)["infection_ml"] == 42
    for _ in range(2):
        assert site.finishes(images[:1]).revision == 2
    assert site.report(images)["infection_ml"] == 0 and set(site.results(images)) < set(pacs.uids(images))


def test_an_anonymous_output_stays_so(tmp_path):
    with node(tmp_path, job=BoxJob(anonymous=True)) as site:
        site.finishes(images := chest(14))
    assert "Lovelace" not in (site.folder(images) / "report.html").read_text()
    with pytest.raises(InputError, match="--anonymous"), node(tmp_path):
        pass


def test_work_done_during_the_quiet_time_is_not_published_before_its_end(pacs, tmp_path):
    drafts = []

    class Watched(BoxJob):
        def write(self, result, folder, case):
            super().write(result, folder, case)
            drafts.append(len(result.scan.hu))

    images = chest(6)
    with node(tmp_path, pacs.name, job=Watched(), quiet_time=600) as site:
        site.store(images[:7])
        until(lambda: 7 in drafts)
        site.store(images[7:])
        until(lambda: 13 in drafts)
    assert not site.folder(images).exists() and not pacs.of(images) and not any(Spool(tmp_path).outbox.iterdir())

    with node(tmp_path, pacs.name) as site:
        assert site.reaches("done", images).revision == 1
    assert site.lung_ml(images) == WHOLE_ML and pacs.uids(images) == sorted(site.results(images))


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (chest(7, hu=np.full((6, 35, 41), 30)), ""),
        (chest(8, Modality="MR", SOPClassUID=uid.MRImageStorage), "MR, not CT"),
        (chest(9)[5:6], "has a single slice"),
    ],
)
def test_a_study_that_cannot_be_measured_is_logged_and_sends_nothing(images, cause, site, pacs, caplog, capsys):
    record = site.finishes(images, "failed")
    assert record.failure and cause in record.failure and not pacs.of(images)
    until(lambda: f"{record.case}: cannot be measured: {record.failure}" in caplog.text)
    main(["status", str(site.out), "--json"])
    [shown] = [one for one in json.loads(capsys.readouterr().out)["studies"] if one["case"] == record.case]
    assert shown["state"] == "failed" and shown["failure"] == record.failure


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_uids_are_no_paths_and_slices_that_share_one_are_all_kept(site):
    odd = {"StudyInstanceUID": "../../1.2", "SeriesInstanceUID": "/1/2", "SOPInstanceUID": "1.2.3", "patient": "../P"}
    images = chest(10, **odd)
    record = site.finishes(images)
    assert site.lung_ml(images) == WHOLE_ML and "no DICOM results" in record.note
    assert len(list((Spool(site.out).received / record.case).glob("*/*.dcm"))) == 13


def test_a_case_outlives_its_images_and_a_stray_slice_does_not_replace_it(pacs, tmp_path):
    images, other = chest(11), chest(12)
    with node(tmp_path, pacs.name, keep_days=0) as site:
        case = site.finishes(images).case
        until(lambda: not any(Spool(tmp_path).received.iterdir()))
        assert "Send the whole study again" in site.finishes(images[3:8]).note
        assert not site.finishes(images).note
        site.finishes(other)
    assert site.lung_ml(images) == WHOLE_ML and pacs.uids(images) == sorted(site.results(images))
    table = (tmp_path / "cohort.csv").read_text()
    assert case in table and site.folder(other).name in table
