import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of public data files that STREAMKDE_DATA names."""
    folder = os.environ.get("STREAMKDE_DATA")
    if not folder:
        pytest.skip("STREAMKDE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def thoroughness() -> int:
    """How many times the usual number of random cases to try."""
    return int(os.environ.get("STREAMKDE_THOROUGHNESS", "1"))
