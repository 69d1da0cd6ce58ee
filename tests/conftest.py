import os
from pathlib import Path

import pytest

# Modules that the tests generate stay out of the user's own cache.
os.environ.setdefault("DERIVE_CACHE", str(Path(__file__).parent.parent / ".pytest_cache" / "modules"))


@pytest.fixture
def public():
    if "DERIVE_DATA" not in os.environ:
        pytest.skip("DERIVE_DATA is not set")
    return Path(os.environ["DERIVE_DATA"])


# Each route compiles its own kernels, so its tests stay with one worker.
# A standalone module compiles every helper again for itself.
ROUTE_NAMES = [
    pytest.param(name, marks=[pytest.mark.xdist_group(name), *([pytest.mark.slow] if name == "standalone" else [])])
    for name in ("generated", "load_module", "standalone")
]


@pytest.fixture(scope="session", params=ROUTE_NAMES)
def route(request):
    """Each way to get a model's module, to be called as `derive.load_module` is."""
    from routes import ROUTES  # it needs DERIVE_CACHE

    return ROUTES[request.param]
