"""`lungseg send`. Real DICOMweb is in test_real_peers; the server here gives the answers that Orthanc does not."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydicom import dcmread, uid

from lungseg_monai.cli.main import main
from lungseg_monai.cohort.runner import run_cohort
from tests.node.nodes import LOOPBACK, BoxJob, Pacs, free_port

STORED, FAILED = ({tag: {"vr": "SQ", "Value": [{}]}} for tag in ("00081199", "00081198"))


class Web(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append((self.path, self.headers["Authorization"]))
        status, answer = self.server.answer
        self.send_response(status)
        self.send_header("Content-Type", "application/dicom+json" if answer else "text/html")
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def web():
    with HTTPServer((LOOPBACK, 0), Web) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_every_dicom_file_is_sent_and_a_bad_folder_stops_no_other(finished, pacs, tmp_path, capsys):
    assert main(["send", *map(str, [tmp_path, finished.parent / "cohort.csv", finished]), "--to", pacs.name]) == 1
    assert pacs.stored == [dcmread(path) for path in sorted(finished.glob("*.dcm"))]
    [line] = capsys.readouterr().err.splitlines()
    assert f"{tmp_path}: is no finished case" in line


def test_a_class_that_is_refused_is_named_and_the_rest_are_sent(finished, capsys):
    with Pacs().up(without=[uid.SegmentationStorage]) as pacs:
        assert main(["send", str(finished), "--to", pacs.name]) == 1
    assert "seg.dcm: it does not accept Segmentation Storage" in capsys.readouterr().err
    assert len(pacs.stored) == len(list(finished.glob("*.dcm"))) - 1


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_a_compressed_seg_reaches_a_pacs_that_cannot_inflate_it(syntax, finished, tmp_path):
    [case] = run_cohort(BoxJob(compress_seg=True), finished.parents[1] / "chest", tmp_path)
    written = dcmread(case.folder / "seg.dcm")
    with Pacs().up(syntaxes=[syntax]) as pacs:
        assert main(["send", str(case.folder), "--to", pacs.name]) == 0
    [seg] = (one for one in pacs.stored if one.Modality == "SEG")
    assert written.file_meta.TransferSyntaxUID.is_deflated and seg.file_meta.TransferSyntaxUID == syntax
    assert seg.PixelData == written.PixelData


@pytest.mark.parametrize("form", ["PACS@{}:{}", "http://user:secret@{}:{}/dicom-web"])
def test_a_pacs_that_is_down_is_one_line(form, finished, capsys):
    assert main(["send", str(finished), "--to", form.format(LOOPBACK, free_port())]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "does not answer" in line and "secret" not in line


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((200, STORED), "files sent"),
        ((202, FAILED), "could not store"),
        ((200, None), "not that of a DICOMweb server"),
        ((401, None), "HTTP 401"),
        ((307, None), "Redirects"),
    ],
)
def test_only_a_confirmed_store_counts(answer, said, web, finished, capsys, monkeypatch):
    web.answer, web.requests = answer, []
    monkeypatch.setenv("LUNGSEG_TOKEN", "abc")
    monkeypatch.setenv("http_proxy", f"http://{LOOPBACK}:{free_port()}")
    status = main(["send", str(finished), "--to", f"http://{LOOPBACK}:{web.server_port}/web/studies"])
    assert status == (answer != (200, STORED)) and said in "".join(capsys.readouterr())
    assert set(web.requests) == {("/web/studies", "Bearer abc")}
