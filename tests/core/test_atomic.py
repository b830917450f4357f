import errno
import multiprocessing
import os
import signal
import stat
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from pylsaspk import InputError, open_corpus
from pylsaspk.core.atomic_write import require_writable, sync_in_background, write_atomically
from pylsaspk.core.locks import lock_output

FORK = multiprocessing.get_context("fork")


@pytest.fixture(params=["anonymous", "named"])
def file(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    return tmp_path / "file"


def write_file(path, data=b"new", **options):
    with lock_output(path), write_atomically(path, **options) as stream:
        stream.write(data)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_require_writable_rejects_link_to_input(tmp_path, link):
    (tmp_path / "input").write_text("input")
    link(tmp_path / "alias", tmp_path / "input")
    with pytest.raises(InputError, match="alias is also an input"):
        require_writable(tmp_path / "new", tmp_path / "alias", sources=[None, tmp_path / "input"])


def test_require_writable_rejects_file_of_input_corpus(tmp_path):
    (tmp_path / "a.txt").write_text("hello")
    (tmp_path / "old.models").touch()
    corpus = open_corpus(tmp_path)
    require_writable(tmp_path / "old.models", sources=[corpus])
    with pytest.raises(InputError, match="also an input"):
        require_writable(tmp_path / "a.txt", sources=[corpus])


def test_require_writable_rejects_repeated_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    require_writable(Path(os.devnull), None, Path(os.devnull))
    with pytest.raises(InputError, match="two outputs"):
        require_writable(Path("f"), tmp_path / "f")


def test_atomic_write_to_dash_uses_standard_output(capfd):
    write_file(Path("-"))
    assert capfd.readouterr().out == "new"


def test_atomic_write_creates_private_file_with_mode_0600(file):
    umask = os.umask(0o022)
    try:
        write_file(file, private=True)
        write_file(file.with_name("public"))
    finally:
        os.umask(umask)
    assert (get_mode(file), get_mode(file.with_name("public"))) == (0o600, 0o644)


def test_atomic_write_keeps_mode_and_owner_of_existing_file(file):
    write_file(file, b"old")
    owner_ids = (os.getuid(), os.getgid()) if os.getuid() else (1234, 4321)
    os.chown(file, *owner_ids)
    file.chmod(0o640)
    write_file(file, private=True)
    assert (file.stat().st_uid, file.stat().st_gid, get_mode(file)) == (*owner_ids, 0o640)
    assert file.read_bytes() == b"new"


def test_atomic_write_drops_group_permissions_when_chown_fails(file, monkeypatch):
    def raise_permission_error(*_):
        raise PermissionError

    write_file(file)
    file.chmod(0o660)
    monkeypatch.setattr(os, "fchown", raise_permission_error)
    write_file(file)
    assert get_mode(file) == 0o600


def kill_self_while_writing(path):
    with lock_output(path), write_atomically(path) as stream:
        stream.write(b"partial")
        stream.flush()
        os.kill(os.getpid(), signal.SIGKILL)


def test_atomic_write_removes_temporary_files_of_killed_writer(file):
    write_file(file, b"old")
    child = FORK.Process(target=kill_self_while_writing, args=(file,))
    child.start()
    child.join()
    assert (child.exitcode, file.read_bytes()) == (-signal.SIGKILL, b"old")
    write_file(file)
    assert list(file.parent.iterdir()) == [file]


def append_byte(path):
    with lock_output(path):
        before = path.read_bytes()
        time.sleep(0.005)
        write_file(path, before + b"x")


def refuse_locks(*_):
    raise OSError(errno.ENOLCK, "No locks available")


@pytest.mark.parametrize("has_locks", [True, False])
@pytest.mark.parametrize(
    "pool", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=FORK)]
)
def test_lock_serializes_concurrent_writers(tmp_path, monkeypatch, pool, has_locks):
    if not has_locks:
        monkeypatch.setattr("fcntl.flock", refuse_locks)
    file = tmp_path / "file"
    file.touch()
    with pool(4) as writers:
        list(writers.map(append_byte, [file] * 12))
    assert file.read_bytes() == b"x" * 12
    assert list(tmp_path.iterdir()) == [file]


def lock_without_waiting(path):
    with lock_output(path, wait=False):
        pass


def test_lock_excludes_forked_child_until_parent_releases_it(tmp_path):
    with ProcessPoolExecutor(1, mp_context=FORK) as child:
        with lock_output(tmp_path / "file"):
            for _ in range(2):  # The first attempt must not release the parent's lock.
                with pytest.raises(InputError, match="another run"):
                    child.submit(lock_without_waiting, tmp_path / "file").result()
        child.submit(lock_without_waiting, tmp_path / "file").result()


def kill_self_after_fork(path, finished):
    with lock_output(path):
        started = FORK.Event()
        if not os.fork():
            started.set()
            finished.wait(30)
            os._exit(0)
        started.wait(30)
        os.kill(os.getpid(), signal.SIGKILL)


def test_lock_of_killed_process_is_not_kept_by_its_forked_child(tmp_path):
    finished = FORK.Event()
    holder = FORK.Process(target=kill_self_after_fork, args=(tmp_path / "file", finished))
    holder.start()
    holder.join()
    try:
        assert holder.exitcode == -signal.SIGKILL
        lock_without_waiting(tmp_path / "file")
    finally:
        finished.set()


def test_background_sync_error_keeps_existing_file(file, monkeypatch):
    def fail_once(descriptor):
        monkeypatch.undo()
        raise OSError(errno.EIO, "write error")

    def write_file():
        with write_atomically(file) as stream, sync_in_background(stream) as start_sync:
            start_sync()

    file.write_bytes(b"old")
    monkeypatch.setattr("pylsaspk.core.atomic_write._MIN_BACKGROUND_SYNC_BYTES", 0)
    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="write error"):
        write_file()
    assert file.read_bytes() == b"old"
