import pytest

from tests.programs import needs


@pytest.fixture(autouse=True)
def chromium():
    pytest.importorskip("playwright")
    needs("chromium")
