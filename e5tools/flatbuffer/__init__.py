"""FlatBuffers in general. Nothing here knows of E5."""
