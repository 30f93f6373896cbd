name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test-and-build:
    strategy:
      fail-fast: false
      matrix:
        # An older Linux, so that its binary starts on more systems.
        os: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.94.0 --profile minimal && rustup default 1.94.0
      - name: Test on the CPU and on a software Vulkan driver
        if: runner.os == 'Linux'
        run: scripts/test
      - name: Test on the CPU and on any adapter that the runner has
        if: runner.os != 'Linux'
        run: cargo test --locked
      - name: Build and try the release binary
        run: |
          cargo install --locked --path . --root dist
          dist/bin/tilemark selftest --device cpu
      - uses: actions/upload-artifact@v4
        with:
          name: tilemark-${{ runner.os }}-${{ runner.arch }}
          path: dist/bin/
