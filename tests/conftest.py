import os
import signal

import pytest
from hypothesis import settings

# Deterministic, and with no deadline, since a first call may compile.
settings.register_profile("pyramid", derandomize=True, deadline=None, database=None)
settings.load_profile("pyramid")

# A shell starts background jobs with SIGINT ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The test workers already use every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["SDL_VIDEODRIVER"] = "dummy"  # render_mode="human" opens no window


@pytest.fixture(scope="session")
def ray_on_loopback(tmp_path_factory):
    """Environment variables under which Ray contacts nothing but this machine's loopback."""
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray queries cloud metadata servers, even with usage reports disabled.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",  # or `ray start` would report that reports are off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, 0 binds to loopback
    }
