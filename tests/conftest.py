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


@pytest.fixture(scope="session", params=["generated", "load_module", "standalone"])
def route(request):
    """Each way to get a model's module, to be called as `derive.load_module` is."""
    from routes import ROUTES  # it needs DERIVE_CACHE

    return ROUTES[request.param]
