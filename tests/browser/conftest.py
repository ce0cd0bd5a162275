import pytest

from tests.conftest import needs


@pytest.fixture(autouse=True)
def chromium():
    pytest.importorskip("playwright")
    needs("chromium")
