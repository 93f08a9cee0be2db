"""A user's name is taken out however its path is stored."""

import plistlib

import pytest

from e5tools.core.text import redact
from e5tools.models.redaction import redact_pieces


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("path", ["/Users/alice/Modèle.mil", "/home/alice", r"C:\Users\alice\a", r"C:\\Users\\alice"])
def test_a_name_is_found_in_each_encoding_and_across_pieces(codec, path):
    data = f"first line\n{path}".encode(codec)
    for cut in range(len(data)):
        found = b"".join(redact_pieces([data[:cut], data[cut:]]))
        assert found.decode(codec) == f"first line\n{path}".replace("alice", "xxxxx")
    assert redact(path) == path.replace("alice", "USER")


def test_a_binary_plist_still_loads():
    data = plistlib.dumps({"source": "/Users/alice/Modèle.mlmodelc", "n": 1}, fmt=plistlib.FMT_BINARY)
    assert plistlib.loads(b"".join(redact_pieces([data]))) == {"source": "/Users/xxxxx/Modèle.mlmodelc", "n": 1}
