import os
import stat

import pytest

from gluonx import MXNetError
from gluonx.formats import atomic_write, replacing_pair


def write(path, content):
    with atomic_write(path) as file:
        file.write(content)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_keeps_the_old_file_and_leaves_nothing(error, tmp_path):
    write(tmp_path / "file", b"old")
    with pytest.raises(error), atomic_write(tmp_path / "file") as file:
        file.write(b"new")
        raise error
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_links_are_followed_and_modes_kept(tmp_path):
    target, link = tmp_path / ("n" * 255), tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target.name)
    write(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o640)


def test_a_new_file_has_the_usual_mode(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("new", b"")
    (tmp_path / "usual").touch()
    assert os.stat("new").st_mode == os.stat("usual").st_mode


def test_a_pipe_is_written_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as source:
        write(tmp_path / "pipe", b"data")
        assert source.read() == b"data"


def test_bad_places_are_named(tmp_path):
    with pytest.raises(MXNetError, match=r"Create the folder.*absent"):
        write(tmp_path / "absent" / "file", b"")
    with pytest.raises(IsADirectoryError):
        write(tmp_path, b"")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
@pytest.mark.parametrize("allowed", [True, False])
def test_the_owner_and_the_group_are_kept_or_no_other_group_gains(allowed, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    paths = [str(tmp_path / name) for name in "abc"]
    for path in paths:
        write(path, b"old")
        os.chown(path, 77, 1234), os.chmod(path, 0o660), os.utime(path, (0, 0))
    if not allowed:
        monkeypatch.setattr(os, "chown", refuse)
    write(paths[0], b"new")
    with replacing_pair(*paths[1:]) as names:
        for name in names:
            write(name, b"new")
    want = (77, 1234, 0o660, True) if allowed else (0, os.getegid(), 0o600, True)
    assert {(s.st_uid, s.st_gid, stat.S_IMODE(s.st_mode), s.st_mtime > 0) for s in map(os.stat, paths)} == {want}
