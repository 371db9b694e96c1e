"""Who is let in, and with how much."""

import socket
import ssl

import numpy as np
import pytest
from pydicom import uid

from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.node.settings import Caller, Settings, Tls
from lungseg_monai.node.spool import Spool
from tests.node.nodes import LOOPBACK, Pacs, associate, chest, node, until


def test_it_answers_to_its_own_name_only(site):
    assert site.answers() and not site.answers(called="OTHER")


def test_only_the_callers_named_are_let_in(tmp_path, caplog):
    with node(tmp_path, allow=tuple(map(Caller.parse, ["CT1@127.0.0.2", "127.0.1.0/24"]))) as site:
        assert site.answers(source="127.0.0.2") and site.answers(source="127.0.1.9", title="ANY")
        assert associate(site.port, source="127.0.0.2", title="CT2").is_rejected
        assert not site.answers(source="127.0.0.3") and not site.answers()
    assert "CT2@127.0.0.2: turned away" in caplog.text and "127.0.0.3: turned away" in caplog.text


def test_any_address_but_loopback_needs_a_list_of_callers(tmp_path):
    assert Settings(output=tmp_path).host == LOOPBACK and not Settings(output=tmp_path).admits("192.0.2.7")
    for host in ("0.0.0.0", "::", "192.0.2.1"):
        with pytest.raises(InputError, match="--allow"):
            Settings(output=tmp_path, host=host)
    assert Settings(output=tmp_path, host="::", allow=(Caller.parse("192.0.2.7"),)).admits("::ffff:192.0.2.7", "CT1")


@pytest.mark.parametrize(
    "options",
    [
        ["--allow", "CT1"],
        ["--send", "PACS@127.0.0.1"],
        ["--quiet-time", "0"],
        ["--keep-days", "nan"],
        ["--port", "70000"],
        ["--ae-title", "A" * 17],
        ["--tls-cert", "missing.pem"],
        ["--bundle", "nonesuch"],
    ],
)
def test_a_bad_option_is_one_line_and_makes_nothing(options, tmp_path, capsys):
    assert main(["serve", "-o", str(tmp_path / "out"), *options]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert options[1] in line and not (tmp_path / "out").exists()


def test_a_port_in_use_is_one_line(site, tmp_path, capsys):
    assert main(["serve", "-o", str(tmp_path), "--port", str(site.port)]) == 1
    assert "cannot be listened on" in capsys.readouterr().err


def test_associations_past_the_limit_are_told_to_try_later(tmp_path):
    with node(tmp_path, max_associations=2) as site:
        held, extra = [associate(site.port) for _ in range(2)], associate(site.port)
        assert all(one.is_established for one in held)
        assert extra.acceptor.primitive.reason_str == "Local limit exceeded"
        held[0].release()
        until(site.answers, 10)
        held[1].release()


def test_images_and_studies_past_the_limits_are_refused(tmp_path):
    large = np.zeros((1, 256, 256))
    with node(tmp_path, max_image_mb=0.01, max_study_mb=0.01, quiet_time=600) as site:
        assert site.store(chest(1, hu=large)) == [None]
        assert site.store(chest(2, hu=large, syntax=uid.DeflatedExplicitVRLittleEndian)) == [0xA700]
        images = chest(3)
        assert site.store([*images[:4], images[0]]) == [0, 0, 0xA700, 0xA700, 0]
    assert len(list(Spool(tmp_path).received.rglob("*.dcm"))) == 2


def test_an_image_without_pixels_or_study_is_refused_with_its_status(site):
    cut, lost = chest(4)[:2]
    del cut.PixelData, lost.StudyInstanceUID
    assert site.store([cut, lost]) == [0xC000, 0xA900]


def test_a_connection_that_is_not_dicom_does_no_harm(site):
    with socket.create_connection((LOOPBACK, site.port)) as browser:
        browser.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert site.answers()


def test_tls_in_both_directions(certificates, tmp_path):
    def tls(name):
        files = certificates / f"{name}.pem", certificates / f"{name}.key"
        return Tls(certificate=files[0], key=files[1], authority=certificates / "ours.pem")

    with Pacs().up(tls("ours").server()) as pacs, node(tmp_path, f"tls://{pacs.name}", tls=tls("ours")) as site:
        images = chest(5)
        with socket.create_connection((LOOPBACK, site.port)):  # It never shakes hands, and holds up nobody.
            association = associate(site.port, images, tls=tls("ours").client())
        assert [association.send_c_store(one).Status for one in images] == [0] * 13
        association.release()
        site.reaches("done", images)
        assert pacs.uids(images) == sorted(site.results(images))
        unsigned = ssl.create_default_context(cafile=certificates / "ours.pem")
        assert not any(site.answers(tls=context) for context in (None, unsigned, tls("other").client()))

        send = ["send", str(site.folder(images)), "--to", f"tls://{pacs.name}"]
        send += ["--tls-cert", str(certificates / "ours.pem"), "--tls-key", str(certificates / "ours.key"), "--tls-ca"]
        assert (
            main([*send, str(certificates / "other.pem")]) == 1 and main([*send, str(certificates / "ours.pem")]) == 0
        )
