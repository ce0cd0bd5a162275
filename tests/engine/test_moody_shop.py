import pytest

from tests.engine.moody_shop import crawl_with_kills


@pytest.mark.parametrize("seed", [1, 2, 4, 5])
def test_exit_code_0_means_exactly_the_products(project, seed):
    """Every trouble passes, so the code must be 0 as well, after a retry at the latest."""
    code, written, products = crawl_with_kills(project, seed, workers=1 + seed % 2)
    assert (code, written) == (0, products)
