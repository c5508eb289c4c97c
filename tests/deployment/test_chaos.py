import pytest

from benchmarks import chaos
from tests.deployment.cluster import LEASE


@pytest.mark.timeout(400)
def test_a_short_chaos_run_loses_and_repeats_nothing():
    happened, faults = chaos.run(96, seed=1, kills=1, lease=LEASE)

    assert not +faults
    assert all(happened[each] for each in ("kills", "Redis restarts", "PostgreSQL restarts", "stopped"))
