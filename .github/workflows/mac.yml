# The tests that need Apple's libraries, and a pack from `doctor`. This workflow has not run yet.
# Hosted runners are virtual machines with no Neural Engine: they try the CPU and the hwx route, and skip the rest.
name: mac

on:
  workflow_dispatch:
  pull_request:
    paths: ["e5tools/apple/**", "tests/apple/test_mac.py", ".github/workflows/mac.yml"]

permissions:
  contents: read

jobs:
  mac:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install -e '.[test]'
      - run: e5dump doctor --timeout 120 --pack pack.zip
      - name: Keep the pack, also after a failed check
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: pack-${{ matrix.runner }}
          path: pack.zip
          if-no-files-found: error
      - if: ${{ !cancelled() }}
        run: python -m pytest -m mac -rs tests/apple/test_mac.py
