"""Code compiled for older x86 processors gives the host's results: make test-cpus."""

import json
import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest


@cache
def compute_outcomes(**variables):
    script = Path(__file__).with_name("outcomes.py")
    environment = os.environ | variables
    process = subprocess.run(
        [sys.executable, script], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


# The second case has the flags of make test-bounds, so that the two share a Numba cache.
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
@pytest.mark.parametrize(
    ("name", "variables"), [("haswell", {}), ("x86-64", {"NUMBA_BOUNDSCHECK": "1"})]
)
def test_results_equal_the_hosts(name, variables):
    assert (
        compute_outcomes(NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES="", **variables)
        == compute_outcomes()
    )
