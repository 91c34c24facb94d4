import os
import shutil
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("STREAM_METRICS_EXAMPLES", 25)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# The tests start hundreds of Pythons, each of which would otherwise compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session")
def require():
    """Skip a test whose optional package or program is absent; in CI, where all must run, fail it."""

    def check(*, module=None, program=None):
        found = shutil.which(program) if program else find_spec(module)
        if not found:
            stop = pytest.fail if os.environ.get("STREAM_METRICS_REQUIRE_ALL") else pytest.skip
            stop(f"{program or module} is not installed")
        return found

    return check
