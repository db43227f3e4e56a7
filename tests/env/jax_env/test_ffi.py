"""The FFI's structs against the header that jaxlib ships."""

import os
import shutil
import subprocess
import sys

import jax
import pytest

from pyramid_env import PyramidError
from pyramid_env.jax_env import ffi


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_every_offset_size_and_constant_equals_the_headers():
    conditions = [
        f"XLA_FFI_API_MAJOR == {ffi.API_MAJOR} && XLA_FFI_API_MINOR >= {ffi.API_MINOR}",
        f"XLA_FFI_Extension_Metadata == {ffi.METADATA_EXTENSION_TYPE}",
        f"XLA_FFI_Error_Code_INTERNAL == {ffi.INTERNAL_ERROR_CODE}",
    ]
    for name, dtype in ffi.STRUCTS.items():
        for field, (field_type, offset) in dtype.fields.items():
            conditions.append(f"offsetof({name}, {field}) == {offset}")
            conditions.append(f"sizeof((({name}*)0)->{field}) == {field_type.itemsize}")
        if name.endswith("_Args"):  # the handler allocates these, so they must be complete
            conditions.append(f"sizeof({name}) == {dtype.itemsize}")
    lines = [f'static_assert({condition}, "{condition}");' for condition in conditions]
    process = subprocess.run(
        ["cc", "-x", "c++", "-std=c++17", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-"],
        input="\n".join(['#include "xla/ffi/api/c_api.h"', *lines]),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(("major", "minor"), [(1, 6), (0, 3)])
def test_an_incompatible_api_version_is_refused(tmp_path, major, minor):
    header = tmp_path / "xla/ffi/api/c_api.h"
    header.parent.mkdir(parents=True)
    header.write_text(f"#define XLA_FFI_API_MAJOR {major}\n#define XLA_FFI_API_MINOR {minor}\n")
    with pytest.raises(PyramidError, match=f"XLA FFI version {major}.{minor}"):
        ffi.validate_api_version(tmp_path)


@pytest.mark.slow
def test_a_new_process_runs_the_cached_handler_on_several_devices():
    code = """
import jax, numpy as np
from pyramid_env.jax_env import make_env
init, keys = jax.vmap(make_env().init), jax.random.split(jax.random.key(0), 4096)
mesh = jax.make_mesh((2,), ("games",), (jax.sharding.AxisType.Auto,))
sharded = jax.shard_map(init, mesh=mesh, in_specs=jax.P("games"), out_specs=jax.P("games"))
assert np.array_equal(jax.jit(sharded)(keys).observation, init(keys).observation)
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    process = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
