"""Outages, a full disk and restarts lose nothing."""

import errno
import shutil

import pytest
from pydicom import uid

from lungseg_monai.core.errors import InputError
from lungseg_monai.node import receiver, service
from lungseg_monai.node.attempt import MOST_ATTEMPTS
from lungseg_monai.node.spool import Spool
from tests.node.nodes import NOTE, WHOLE_ML, BoxJob, Pacs, chest, node, until

FULL = OSError(errno.ENOSPC, "No space left on device")


def test_a_pacs_that_was_down_gets_only_the_latest_result_and_holds_up_no_other(pacs, tmp_path):
    images, down = chest(1), Pacs()
    with node(tmp_path, down.name, pacs.name) as site:
        site.finishes(images[:7], "unsent")
        until(lambda: list(site.record(images).unsent) == [down.name])
        site.finishes(images[7:], "unsent")
        until(lambda: [one.problem for one in site.record(images).unsent.values()] == ["it does not answer"])
    latest = site.results(images)
    assert sum(one.SOPClassUID == NOTE for one in pacs.of(images)) == 1

    shutil.rmtree(site.folder(images))
    with node(tmp_path, down.name, pacs.name) as site, down.up():
        site.reaches("done", images)
    assert down.uids(images) == sorted(latest) and not any(Spool(tmp_path).outbox.iterdir())


def test_a_refused_file_is_tried_again_alone(site, pacs):
    images = chest(2)
    pacs.statuses[uid.SegmentationStorage] = 0xA700
    site.finishes(images, "unsent")
    delivery = until(lambda: (delivery := site.record(images).deliveries[pacs.name]).problem and delivery)
    assert delivery.pending == ["seg.dcm"] and "0xA700 (Refused: Out of Resources)" in delivery.problem
    pacs.statuses.clear()
    site.reaches("done", images)
    assert pacs.uids(images) == sorted(site.results(images))


def test_results_follow_a_corrected_destination(pacs, tmp_path):
    images = chest(3)
    with node(tmp_path, pacs.name.replace("PACS", "TYPO")) as site:
        site.finishes(images, "unsent")
        until(lambda: "Called AE title not recognised" in str(site.record(images).unsent))
    with node(tmp_path, pacs.name) as site:
        site.reaches("done", images)
    assert pacs.uids(images) == sorted(site.results(images))


def test_an_image_that_does_not_fit_is_refused_and_leaves_nothing(site, monkeypatch, tmp_path):
    def flush(path):
        raise FULL

    images = chest(4)
    with node(tmp_path, min_free_mb=1e12) as reserved:
        assert reserved.store(images[:1]) == [0xA700]
    monkeypatch.setattr(receiver, "flush", flush)
    assert site.store(images[:2]) == [0xA700] * 2
    assert not site.record(images).waiting and not any(Spool(site.out).scratch.iterdir())


def test_results_that_do_not_fit_are_written_later(tmp_path, monkeypatch):
    faults = [FULL]

    class Cramped(BoxJob):
        def write(self, result, folder, case):
            if faults:
                raise faults.pop()
            super().write(result, folder, case)

    monkeypatch.setattr(service, "RETRY_SECONDS", 0.1)
    with node(tmp_path, job=Cramped()) as site:
        record = site.finishes(images := chest(5))
    assert not faults and not record.note and site.lung_ml(images) == WHOLE_ML


def test_a_study_that_keeps_killing_the_node_fails_until_it_is_sent_again(tmp_path):
    images = chest(6)
    with node(tmp_path, quiet_time=600) as site:
        site.store(images)
    with Spool(tmp_path).editing(site.folder(images).name) as record:
        record.attempts = MOST_ATTEMPTS
    with node(tmp_path) as site:
        assert "killed 3 times" in site.reaches("failed", images).failure
        site.finishes(images[:1])
    assert site.lung_ml(images) == WHOLE_ML


def test_one_folder_has_one_node(site):
    with pytest.raises(InputError, match="another node works here"), node(site.out):
        pass
    assert site.answers()
