"""Patients whose volumes share a name, and DICOM folders, as 3D Slicer's plug-in (0.8.5) sends and fetches them."""

import shutil

import numpy as np
import pytest

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.label_app.volume_names import remembered
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.dicom_files import write_series
from tests.label_app.serving import save, upright

NAME = "2: CHEST W/O"


class Scene:
    """A loaded volume. The methods follow the plug-in's ``onClickSegmentation`` and ``onSaveLabel``."""

    def __init__(self, slicer, chest, name=NAME):
        self.slicer, self.chest = slicer, chest
        self.id = self.node_name = name  # ``initSample`` fixes the first, and a rename changes only the second.
        self.session, self.session_id = True, None

    def saved(self):
        return str(save(self.slicer.folder / "node.nii.gz", self.chest.scan.hu, self.chest.scan.grid))

    def segment(self):
        if self.session and not self.session_id:
            self.session_id = self.slicer.client.create_session(self.saved())["session_id"]
        values, _, _ = self.slicer.infer("lungs", self.id, session_id=self.session_id if self.session else None)
        return self.chest.scan.grid.to_upright(values)

    def submit(self):
        if self.session:
            self.slicer.client.upload_image(self.saved(), self.node_name)
            self.session = False
        drawn = {"ground-glass": self.chest.infection == 1, "consolidation": self.chest.infection == 2}
        return self.slicer.submit(self.id, drawn, self.chest.scan.grid)["label"]


@pytest.fixture(autouse=True)
def tidy(slicer):
    """Takes away the scans that a test adds, and what the server knows of the viewer."""
    before = set(slicer.studies.iterdir()) | {slicer.studies / "lungseg-models"}
    yield
    for path in set(slicer.studies.iterdir()) - before:
        for label in slicer.studies.glob(f"labels/*/{path.name.removesuffix('.nii.gz')}.nii*"):
            label.unlink()
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    (slicer.studies / "lungseg-models/.server/viewers.json").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def second(chest):
    """Another patient on the very same grid, so that only the server's records tell the two apart."""
    other = synthetic_chest(shape=chest.scan.hu.shape, seed=5)
    np.testing.assert_array_equal(other.scan.grid.affine, chest.scan.grid.affine)
    assert (lungs_of(other.scan) != lungs_of(chest.scan)).any() and (other.infection != chest.infection).any()
    return other


def lungs_of(scan):
    return open_bundle("lungs").run({"image": scan})["mask"]


def assert_stored(slicer, image_id, chest):
    np.testing.assert_array_equal(read_scan(slicer.studies / f"{image_id}.nii.gz").hu, chest.scan.hu)
    label = upright(slicer.studies / f"labels/final-infection/{image_id}.nii.gz")
    np.testing.assert_array_equal(label, chest.infection)


@pytest.mark.parametrize(("name", "renamed"), [(NAME, NAME), (NAME, "second patient"), ("CT", "CT"), ("CT", "CT 2")])
def test_two_patients_of_one_name_keep_their_own_masks(slicer, chest, second, name, renamed):
    ids = []
    for patient, node_name in ((chest, name), (second, renamed)):
        scene = Scene(slicer, patient, name)
        np.testing.assert_array_equal(scene.segment(), lungs_of(patient.scan))
        scene.node_name = node_name
        ids.append(scene.submit())
        np.testing.assert_array_equal(scene.segment(), lungs_of(patient.scan))
        assert scene.submit() == ids[-1]
    assert_stored(slicer, ids[0], chest)
    assert_stored(slicer, ids[1], second)
    with remembered(slicer.studies / "lungseg-models/.server/viewers.json", "test") as after_a_restart:
        assert after_a_restart.scan_of(name) == ids[1]
    assert Scene(slicer, chest, name).submit() == ids[0]


def test_a_renamed_volume_that_no_model_saw_goes_by_its_grid_or_is_refused(slicer, chest, second):
    first = Scene(slicer, chest).submit()
    alike = Scene(slicer, second)
    alike.node_name = "alike"
    for action in (alike.submit, alike.submit, alike.segment):
        with pytest.raises(slicer.Refused) as refusal:
            action()
        assert "could mean an earlier scan" in refusal.value.msg
    smaller = Scene(slicer, synthetic_chest(shape=(4, 112, 112), seed=7))
    smaller.node_name = "smaller"
    assert_stored(slicer, smaller.submit(), smaller.chest)
    np.testing.assert_array_equal(smaller.segment(), lungs_of(smaller.chest.scan))
    assert_stored(slicer, first, chest)


def test_an_upload_never_replaces_a_scan_and_an_offered_scan_gets_its_name_back(slicer, chest, second):
    before = (slicer.studies / "chest.nii.gz").read_bytes()
    assert_stored(slicer, Scene(slicer, second, "chest").submit(), second)
    assert (slicer.studies / "chest.nii.gz").read_bytes() == before
    assert slicer.client.next_sample("first", {})["id"] == "chest"
    values, _, _ = slicer.infer("lungs", "chest")
    np.testing.assert_array_equal(chest.scan.grid.to_upright(values), lungs_of(chest.scan))


def test_a_dicom_folder_is_a_scan(slicer, chest):
    folder = slicer.studies / "a 1.2.840"
    write_series(folder / "series", chest.scan.hu)
    (slicer.studies / "notes").mkdir()
    (slicer.studies / "notes/list.txt").write_text("no scan")
    scan, sample = read_scan(folder), slicer.client.next_sample("first", {})
    assert sample["id"] == folder.name and slicer.client.info()["datastore"]["total"] == 5

    download = slicer.folder / sample["name"]
    download.write_bytes(slicer.call("GET", "/datastore/image", params={"image": folder.name}).content)
    for opened in map(read_scan, (sample["path"], download)):
        np.testing.assert_array_equal(opened.hu, scan.hu)
        np.testing.assert_allclose(opened.grid.affine, scan.grid.affine, atol=1e-4)
    np.testing.assert_array_equal(scan.grid.to_upright(slicer.infer("lungs", folder.name)[0]), lungs_of(scan))
    assert "infection" in slicer.submit(folder.name, {"consolidation": chest.infection > 0}, opened.grid)["trains"]
    assert slicer.call("DELETE", "/datastore/image", params={"id": folder.name}).status_code == 400
    np.testing.assert_array_equal(read_scan(folder).hu, scan.hu)
