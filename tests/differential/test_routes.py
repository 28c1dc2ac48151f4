import pytest

from tests.differential.routes import ROUTES, disagreements


@pytest.mark.parametrize("seed", range(24))
def test_a_random_network_trains_as_it_does_imperatively(seed):
    # Compiling takes most of the time, so the routes take turns. `make differential` has all of them for each seed.
    assert not disagreements(seed, ROUTES[seed % 4 :: 4])
