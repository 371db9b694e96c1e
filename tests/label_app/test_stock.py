import nibabel as nib
import numpy as np

from lungseg_monai.bundle.loaded import open_bundle
from tests.label_app.serving import save, server


def test_the_stock_app_gives_the_same_masks(chest, tmp_path):
    (tmp_path / "studies").mkdir()
    path = save(tmp_path / "studies" / "turned.nii.gz", chest.scan.hu, chest.scan.grid, order="ILA")
    names = {"lungs", "infection", "dbfnet", "chest", "lobes"}
    with server(path.parent, tmp_path, "--stock") as slicer:
        info = slicer.client.info()
        assert info["name"].startswith("MONAILabel - Zoo/Bundle")
        assert set(info["models"]) == names
        for name in names:
            values, affine, _ = slicer.infer(name, "turned")
            case = open_bundle(name).run({"image": str(path)})
            assert values.any()
            np.testing.assert_array_equal(values, case["scan"].grid.to_stored(case["mask"]))
            np.testing.assert_allclose(affine, nib.load(path).affine, atol=1e-4)
        assert slicer.call("POST", "/infer/lungs", params={"image": path}).status_code == 400
        upload = {"params": {"image": "../up"}, "files": {"file": (path.name, path.read_bytes())}}
        assert "is a path" in slicer.call("PUT", "/datastore/image", **upload).json()["detail"]
