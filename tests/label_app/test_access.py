import io
import json
import zipfile

import psutil
import pytest

from tests.label_app.serving import save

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


@pytest.fixture
def outside(slicer, chest):
    """A scan beside the studies folder."""
    return str(save(slicer.folder / "outside.nii.gz", chest.scan.hu, chest.scan.grid))


def refusal(answer):
    assert answer.status_code == 400, answer.text[:200]
    return answer.json()["detail"]


def test_no_request_names_a_file_by_its_path(slicer, outside):
    for path, options in [
        ("/infer/lungs", {"params": {"image": outside}}),
        ("/infer/lungs", {"params": {"image": ".."}}),
        ("/infer/lungs", {"params": {"image": "../../../outside.nii.gz"}}),
        ("/infer/lungs?image=chest", {"data": {"params": json.dumps({"image": outside})}}),
        ("/infer/fss_ncov?image=chest", {"data": {"params": json.dumps({"label": outside})}}),
        ("/batch/infer/lungs?run_sync=true", {"json": {"images": [outside]}}),
        ("/batch/infer/fss_ncov", {"json": {"label": outside}}),
        ("/scoring/lungs", {"json": {"bundle_path": str(slicer.folder)}}),
        ("/train/", {"json": {"mine": {"bundle_path": str(slicer.folder)}}}),
    ]:
        assert "is a path" in refusal(slicer.call("POST", path, **options)), path


def test_a_session_or_a_tag_is_no_way_to_another_folder(slicer, outside):
    files = {"files": ("scan.zip", b"PK\x05\x06" + bytes(18))}
    assert "no session's ID" in refusal(slicer.call("POST", "/infer/lungs", params={"session_id": slicer.folder}))
    assert "unpacks nothing" in refusal(slicer.call("PUT", "/session/?uncompress=true", files=files))
    assert "another tag" in refusal(slicer.call("DELETE", "/datastore/label?id=chest&tag=../up"))


def test_an_ended_session_is_not_replaced_by_a_scan_of_its_name(slicer, outside):
    session = slicer.client.create_session(outside)["session_id"]
    slicer.client.remove_session(session)
    assert "has ended" in refusal(slicer.call("POST", f"/infer/lungs?image=chest&session_id={session}"))


def test_an_uploaded_header_cannot_take_its_voxels_from_a_path(slicer, outside):
    nrrd = f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 8 8 8\nencoding: raw\ndata file: {outside}\n\n"
    meta = f"NDims = 3\nDimSize = 8 8 8\nElementType = MET_UCHAR\nElementDataFile = {outside}\n"
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("scan.mhd", meta)
    for method, path, files in [
        ("POST", "/infer/lungs", {"file": ("scan.nrrd", nrrd)}),
        ("PUT", "/datastore/label?image=chest", {"label": ("label.mha", meta)}),
        ("PUT", "/session/", {"files": ("scan.zip", zipped.getvalue())}),
    ]:
        assert "gives a path for its voxels" in refusal(slicer.call(method, path, files=files))
