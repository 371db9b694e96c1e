"""Start Orthanc, store files in it and print what it holds: ``orthanc_client.py ORTHANC FOLDER FILE...``.

It runs only in a network namespace of its own, because Orthanc listens on every interface that it finds.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

HTTP_PORT, DICOM_PORT = 8042, 4242
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "not in a network namespace of its own"
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))


def ask(path, body=None):
    connection = HTTPConnection("127.0.0.1", HTTP_PORT, timeout=60)
    connection.request("GET" if body is None else "POST", path, body)
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer
    return answer if path.endswith("/file") else json.loads(answer)


def wait_for(server):
    while server.poll() is None:
        try:
            return ask("/system")
        except ConnectionError:
            time.sleep(0.2)
    raise RuntimeError("Orthanc stopped")


def main(orthanc, folder, *files):
    raise_loopback()
    settings = {
        "StorageDirectory": str(folder / "store"),
        "HttpPort": HTTP_PORT,
        "DicomPort": DICOM_PORT,
        "RemoteAccessAllowed": False,
        "DicomModalities": {"itself": ["ORTHANC", "127.0.0.1", DICOM_PORT]},
    }
    (folder / "orthanc.json").write_text(json.dumps(settings))
    server = subprocess.Popen([orthanc, folder / "orthanc.json"], stdout=sys.stderr)
    try:
        wait_for(server)
        instances = [ask("/instances", file.read_bytes())["ID"] for file in files]
        # Sent to its own DICOM port too, which is how a PACS is usually fed.
        sent = ask("/modalities/itself/store", json.dumps(instances))
        studies = {}
        for study in ask("/studies?expand"):
            counts = studies[study["MainDicomTags"]["StudyInstanceUID"]] = {}
            for series in ask(f"/studies/{study['ID']}/series"):
                modality = series["MainDicomTags"]["Modality"]
                counts[modality] = len(series["Instances"])
                (folder / f"{modality}.dcm").write_bytes(ask(f"/instances/{series['Instances'][0]}/file"))
        print(json.dumps({"studies": studies, "sent": sent["InstancesCount"] - sent["FailedInstancesCount"]}))
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
