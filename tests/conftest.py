import platform
import sys

import pytest
from hypothesis import settings

from tests.mock_libraries import Mocks

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("mac")])
    items[:] = [item for item in items if not item.get_closest_marker("mac")]


@pytest.fixture
def mocks(monkeypatch, tmp_path, tmp_path_factory):
    return Mocks(monkeypatch, tmp_path, tmp_path_factory)
