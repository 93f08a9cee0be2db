"""flatc as an outside reader and writer."""

import json
import subprocess

from tests.support import tool, write


def to_json(folder, schema, data, *options):
    binary = write(folder / "flatc_in.bin", data)
    command = [tool("flatc"), "--json", "--strict-json", "--raw-binary", "--natural-utf8", *options]
    subprocess.run([*command, "-o", folder, schema, "--", binary], check=True, capture_output=True)
    return json.loads((folder / "flatc_in.json").read_text(encoding="utf-8"))


def from_json(folder, schema, value):
    text = write(folder / "flatc_out.json", json.dumps(value))
    subprocess.run([tool("flatc"), "--binary", "-o", folder, schema, text], check=True, capture_output=True)
    return (folder / "flatc_out.bin").read_bytes()
