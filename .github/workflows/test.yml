name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  PYTHONUTF8: "1"

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - python: "3.14"
            targets: lint test test-cpus test-bounds test-overlay
          # Ray and Tianshou have no build for 3.15.
          - python: "3.15"
            targets: demo test-quick
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make TORCH=cpu ${{ matrix.targets }}

  # Windows has no make, so these install and test as a user without it would.
  other-systems:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: pip install --constraint constraints.txt --editable ".[minari,notebooks,test,train]"
      - run: python tests/portability/outcomes.py
      - run: python -m pytest --numprocesses auto --dist loadfile -m "not slow"
      - run: pyramid train --out runs/check --steps 20000
      - run: pyramid evaluate runs/check ppo tips --games 200
