import numpy as np
import pytest
from pydicom import Dataset
from pydicom.sr.codedict import codes

from lungseg_monai.scans.read import read_scan
from tests.dicom_files import multiframe, save, series, write_series
from tests.scans.patient import HU, refusal


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def typed(term):
    return {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", term]}


def derived(code):
    return {"DerivationCodeSequence": [item(CodeValue=code.value, CodingSchemeDesignator=code.scheme_designator)]}


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        (typed("MAXIMUM"), "maximum intensity projection"),
        (typed("MINIMUM"), "minimum intensity projection"),
        (typed("MAT_SPECIFIC"), "material map"),
        (typed("ELECTRON_DENSITY"), "material map"),
        (typed("SUBTRACTION"), "computed map"),
        ({"RescaleType": "HU_MOD"}, "computed map"),
        ({"VolumeBasedCalculationTechnique": "CURVED_MPR"}, "curved reformat"),
        (derived(codes.DCM.MaximumIntensityProjection), "maximum intensity projection"),
        (derived(codes.DCM.VolumeRendering), "rendering"),
    ],
)
def test_what_says_that_it_is_no_slice_in_hu_is_refused(tmp_path, tags, cause):
    assert cause in refusal(write_series(tmp_path, HU[:3], **tags))


@pytest.mark.parametrize(
    "tags", [*map(typed, ["VMI", "MEAN", "RESAMPLED", "ENERGY_PROP_WT"]), derived(codes.DCM.MultiplanarReformatting)]
)
def test_derived_slices_in_hu_are_read(tmp_path, tags):
    assert np.array_equal(read_scan(write_series(tmp_path, HU[:3], **tags)).hu, HU[:3])


def test_a_frame_may_say_so_in_its_functional_group(tmp_path):
    dataset = multiframe(series(HU[:3]))
    dataset.SharedFunctionalGroupsSequence[0].CTImageFrameTypeSequence = [
        item(VolumeBasedCalculationTechnique="MIN_IP")
    ]
    save([dataset], tmp_path)
    assert "minimum intensity projection" in refusal(tmp_path)
