name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, gpu: "vulkan:0" }
          - { os: macos-26, gpu: "metal:0" }
          - { os: windows-2025, gpu: "dx12:0" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - name: Install Rust
        run: rustup toolchain install 1.94.0 --profile minimal && rustup default 1.94.0
      - name: Test on the CPU and on the runner's adapter
        run: scripts/test
        env:
          TILEMARK_TEST_PART: 1/4
      - name: Build the release binary
        run: cargo install --locked --path . --root dist
      # A device that is named and missing is an error.
      - name: Check every kernel with the platform's own compiler
        run: dist/bin/tilemark selftest --device "cpu,${{ matrix.gpu }}"
      # Without dxcompiler.dll on the path, the step above used FXC.
      - name: Check every kernel with DXC
        if: runner.os == 'Windows'
        run: |
          dxc=$(find "/c/Program Files (x86)/Windows Kits/10/bin" -path '*/x64/dxcompiler.dll' | sort -V | tail -1)
          test -f "$dxc"
          PATH="$(dirname "$dxc"):$PATH" dist/bin/tilemark selftest --device dx12:0 | tee selftest.txt
          grep -q "with DXC" selftest.txt

  # The files are kept with the run. Nothing is published.
  package:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-26, target: aarch64-apple-darwin }
          - { os: macos-26, target: x86_64-apple-darwin, cross: true }
          - { os: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - name: Install Rust
        run: rustup toolchain install 1.94.0 --profile minimal && rustup default 1.94.0
      - name: Build the wheel and the archive
        run: python scripts/package --target ${{ matrix.target }}
      - name: Run the main job from the wheel
        if: ${{ !matrix.cross }}
        run: |
          python -m venv installed
          PATH="$PWD/installed/bin:$PWD/installed/Scripts:$PATH"
          python -m pip install dist/*.whl numpy
          python -c "import numpy, tilemark; assert tilemark.scan(numpy.ones(9))[-1] == 9"
          tilemark --device cpu
      - uses: actions/upload-artifact@v7
        with:
          name: tilemark-${{ matrix.target }}
          path: dist/
