import pytest

from tests.mock_libraries import Mocks


@pytest.fixture
def mocks(monkeypatch, tmp_path, tmp_path_factory):
    return Mocks(monkeypatch, tmp_path, tmp_path_factory)
