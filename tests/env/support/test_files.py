import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pytest

from pyramid_env import PyramidError
from pyramid_env.support.files import check_writable, write_atomically


def write_text(path, text):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error):
    path = tmp_path / "results.csv"
    path.write_text("old")
    with pytest.raises(type(error)), write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise error
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_error_names_the_target_and_keeps_its_errno(tmp_path):
    path = tmp_path / "results.csv"
    with pytest.raises(OSError) as caught, write_atomically(path):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(caught.value) == f"cannot write {path}: No space left on device"
    assert caught.value.errno == errno.ENOSPC


PAUSED_WRITER = """
from pyramid_env.support.files import write_atomically

with write_atomically("slow.txt") as temporary_path:
    temporary_path.write_text("slow")
    print(flush=True)
    input()
"""


@pytest.mark.parametrize("is_killed", [True, False])
def test_a_write_removes_the_staging_files_of_dead_writers_only(tmp_path, is_killed):
    (tmp_path / ".writing-notes").mkdir()
    command = [sys.executable, "-c", PAUSED_WRITER]
    with subprocess.Popen(command, cwd=tmp_path, stdin=PIPE, stdout=PIPE) as writer:
        writer.stdout.readline()
        if is_killed:
            writer.kill()
            writer.wait()
        assert len(list(tmp_path.glob(".writing-*"))) == 3
        write_text(tmp_path / "quick.txt", "quick")
        if not is_killed:
            writer.communicate(b"\n")
    expected = {".writing-notes", "quick.txt"} | (set() if is_killed else {"slow.txt"})
    assert {path.name for path in tmp_path.iterdir()} == expected


def test_concurrent_writers_in_one_directory_all_succeed(tmp_path):
    names = list(map(str, range(200)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: write_text(tmp_path / name, name), names))
    write_text(tmp_path / "0", "0")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {n: n for n in names}


def test_a_file_system_without_locks_is_written_and_never_swept(tmp_path, monkeypatch):
    def refuse_lock(*args):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse_lock)
    with write_atomically(tmp_path / "outer") as temporary_path:
        temporary_path.write_text("outer")
        write_text(tmp_path / "inner", "inner")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["inner", "outer"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs symlinks and file modes")
def test_a_write_keeps_symlinks_and_permissions(tmp_path):
    path, link = tmp_path / "private.txt", tmp_path / "link.csv"
    path.touch(0o600)
    link.symlink_to(path)
    with write_atomically(link) as temporary_path:
        assert temporary_path.suffix == ".csv"
        temporary_path.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(("name", "cause"), [("a/b.txt", "no directory"), (".", "a directory")])
def test_a_path_that_cannot_be_written_is_refused(tmp_path, name, cause):
    with pytest.raises(PyramidError, match=cause):
        check_writable(tmp_path / name)


STREAM_WRITER = """
from pyramid_env.support.files import write_atomically

print("before")
for path in ("/dev/stdout", "/dev/fd/1", "log.txt"):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(f"{path}\\n")
print("after")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices")
@pytest.mark.parametrize(("mode", "old_lines"), [("a", ["old"]), ("w", [])])
def test_a_file_that_is_standard_output_is_appended_to(tmp_path, mode, old_lines):
    log = tmp_path / "log.txt"
    log.write_text("old\n")
    with log.open(mode) as stdout:
        command = [sys.executable, "-c", STREAM_WRITER]
        subprocess.run(command, stdout=stdout, cwd=tmp_path, check=True)
    new_lines = ["before", "/dev/stdout", "/dev/fd/1", "log.txt", "after"]
    assert log.read_text().split() == old_lines + new_lines
