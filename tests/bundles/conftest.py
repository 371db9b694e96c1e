import pytest

from lungseg_monai.bundle.locate import SHIPPED
from tests.data_sets import write_data_set


@pytest.fixture(params=["lungs", "infection", "dbfnet", "fss_ncov"])
def bundle(request):
    return SHIPPED / request.param


@pytest.fixture(scope="package")
def data_set(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("data"), shape=(4, 160, 160))
