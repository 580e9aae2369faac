name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        # One abi3 wheel serves 3.11 and later. Free-threaded Python needs a wheel of its own.
        python: ["3.11", "3.14t"]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2014"
          args: >-
            --release --locked --out dist
            --interpreter ${{ runner.os == 'Linux' && format('python{0}', matrix.python) || 'python' }}
      - name: Run the example from the wheel alone
        run: |
          python -m pip install dist/*.whl
          python examples/sids.py
      - name: Run the tests
        if: ${{ !endsWith(matrix.python, 't') && matrix.os != 'macos-15-intel' }}
        run: |
          python -m pip install "$(echo dist/*.whl)[test]"
          python -m pytest
      # Numba, Polars and the geographic packages lack wheels for some of these platforms.
      - name: Run the tests that need no compiled extras
        if: ${{ endsWith(matrix.python, 't') || matrix.os == 'macos-15-intel' }}
        run: |
          python -m pip install pytest
          python -m pytest tests/blocks/test_{block,closure}_fits.py tests/model/test_joint.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}-${{ matrix.python }}
          path: dist

  source:
    runs-on: ubuntu-24.04
    env:
      CARGO_TARGET_DIR: ${{ github.workspace }}/target
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: bash .ci/run
      - run: scripts/check_wheel sdist git crate
