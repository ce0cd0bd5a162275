import pytest

from tests.store.databases import place, running_server, server  # noqa: F401
from tests.store.steps import joined


@pytest.fixture
def one(place):  # noqa: F811
    return joined(place)


@pytest.fixture
def two(place):  # noqa: F811
    return joined(place)
