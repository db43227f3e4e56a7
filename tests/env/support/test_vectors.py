"""The LLVM intrinsics match their Python references, and compile for other targets."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyramid_env.support import vectors
from pyramid_env.support.bits import count_set_bits, count_trailing_zeros, get_bit_length
from pyramid_env.support.jit import compile_kernel
from pyramid_env.support.vectors import copy_masked, gather_bytes

PROJECT = Path(__file__).parents[3]
TRIPLES = ["aarch64-unknown-linux-gnu", "arm64-apple-darwin", "x86_64-pc-windows-msvc"]


def call_intrinsics(row, mask, values, bits, order):
    copy_masked(mask, values, bits, 46)
    copy_masked(row, values, bits, 32)
    gather_bytes(row, 33, values, 5, order, bits >> 8, 14)
    return count_set_bits(bits), count_trailing_zeros(bits), get_bit_length(bits)


call_intrinsics_compiled = compile_kernel(call_intrinsics)


def make_arrays():
    return np.full(44, -1, np.int16), np.full(48, -1, np.int8), np.arange(20, 76, dtype=np.int8)


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 255), st.booleans())
def test_each_intrinsic_matches_its_python_reference(bits, selection, backwards):
    order = (vectors.BACKWARD_SHUFFLES if backwards else vectors.FORWARD_SHUFFLES)[selection]
    (row, mask, values), (expected_row, expected_mask, _) = make_arrays(), make_arrays()
    indices = [index for index in range(64) if bits >> index & 1]
    ends = (indices[0], indices[-1] + 1) if indices else (64, 0)
    assert call_intrinsics_compiled(row, mask, values, bits, order) == (len(indices), *ends)
    vectors.copy_masked_python(expected_mask, values, bits, 46)
    vectors.copy_masked_python(expected_row, values, bits, 32)
    vectors.gather_bytes_python(expected_row, 33, values, 5, order, bits >> 8, 14)
    assert (row.tolist(), mask.tolist()) == (expected_row.tolist(), expected_mask.tolist())


def test_every_intrinsic_is_covered():
    directories = "pyramid_env", "agents", "training"
    source = "".join(p.read_text("utf-8") for f in directories for p in (PROJECT / f).rglob("*.py"))
    defined = re.findall(r"^@define_intrinsic.*\ndef (\w+)", source, re.MULTILINE)
    assert sorted(defined) == sorted(call_intrinsics.__code__.co_names)


def test_the_intrinsics_compile_for_arm_and_windows():
    # Run in a subprocess, since LLVM aborts on IR that it cannot compile.
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    process = subprocess.run(
        [sys.executable, __file__], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert re.search(r"^\s*(cnt|clz)\b", process.stdout, re.MULTILINE)  # ARM's own instructions


if __name__ == "__main__":
    import numba
    from llvmlite import binding as llvm

    function = numba.njit(call_intrinsics, _nrt=False)  # a cached one can't show its LLVM
    function(*make_arrays(), 1, 0)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for triple in TRIPLES:
        machine = llvm.Target.from_triple(triple).create_target_machine(opt=3, codemodel="small")
        module = llvm.parse_assembly(function.inspect_llvm(function.signatures[0]))
        module.triple, module.data_layout = triple, str(machine.target_data)
        print(machine.emit_assembly(module))
