import psutil
import pytest

SCAN = "/datastore/image?image=chest"


def test_it_listens_on_loopback_only(slicer):
    sockets = psutil.Process(slicer.process.pid).net_connections()
    assert [tuple(one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN] == [("127.0.0.1", slicer.port)]


def test_a_viewer_gets_a_scan(slicer):
    assert slicer.call("GET", SCAN).content == (slicer.studies / "chest.nii.gz").read_bytes()


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("GET", SCAN, {"Origin": "https://page.invalid"}),
        ("GET", SCAN, {"Origin": "null"}),
        ("GET", SCAN, {"Sec-Fetch-Site": "cross-site"}),
        ("GET", SCAN, {"Host": "page.invalid"}),
        ("OPTIONS", SCAN, {"Origin": "https://page.invalid", "Access-Control-Request-Method": "DELETE"}),
        ("POST", "/infer/lungs?image=chest", {"Origin": "https://page.invalid"}),
    ],
)
def test_a_web_page_gets_nothing(slicer, method, path, headers):
    answer = slicer.call(method, path, headers=headers)
    assert answer.status_code in (400, 403)
    assert "access-control-allow-origin" not in answer.headers


@pytest.mark.parametrize("method", ["PUT", "DELETE"])
def test_no_endpoint_changes_weights(slicer, method):
    assert slicer.call(method, "/model/mine").status_code == 404
