"""The cache's folders and files. test_cache_across_processes.py tries whole processes."""

import errno
import os
import pwd
from pathlib import Path

import pytest

from tercel.common.cache_dir import cache_dir, let_everyone_read, make_folder
from tercel.inference.jit import store
from tercel.inference.jit.store import CacheError, Stored, read_object, write_object
from tercel.inference.kernels.simd.portable import Portable
from tercel.inference.kernels.specs import Walk

KERNEL, CODE = (Walk(), Portable()), Stored(b"machine code", True)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TERCEL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_no_damage_goes_unnoticed():
    write_object(*KERNEL, CODE)
    path = store._entry(*KERNEL)
    sound = path.read_bytes()
    assert read_object(*KERNEL) == CODE
    cut = [sound[:length] for length in range(len(sound))]
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in range(len(sound))]
    for content in (*cut, *flipped, bytes(len(sound)), sound + b"\0"):
        path.write_bytes(content)
        assert read_object(*KERNEL) is None
    path.unlink()
    os.mkfifo(path, 0o600)
    assert read_object(*KERNEL) is None
    write_object(*KERNEL, CODE)
    assert read_object(*KERNEL) == CODE


def test_a_full_disk_is_named_and_leaves_no_draft(cache, monkeypatch):
    def full(_handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CacheError, match="No space"):
        write_object(*KERNEL, CODE)
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_nothing_is_made_in_a_folder_that_is_open_to_others(cache):
    cache.mkdir()
    cache.chmod(0o777)
    with pytest.raises(CacheError, match="other users"):
        write_object(*KERNEL, CODE)
    assert not list(cache.iterdir())


def test_the_oldest_editions_and_abandoned_drafts_are_removed(cache):
    editions = [cache / "kernels" / (digit * 16) for digit in "31425"]
    foreign, folder = cache / "kernels" / "python3", store._entry(*KERNEL).parent
    for age, edition in enumerate([*editions, foreign]):
        make_folder(edition / "avx2")
        (edition / "avx2" / "walk.o").touch()
        for place in (edition / "avx2", edition):
            os.utime(place, (0, 1000 - age))
    make_folder(folder)
    for name in (".draft-old", ".draft-new"):
        (folder / name).touch()
    os.utime(folder / ".draft-old", (0, 0))

    write_object(*KERNEL, CODE)
    assert set(foreign.parent.iterdir()) == {*editions[:2], foreign, folder.parent}
    assert set(folder.iterdir()) == {folder / ".draft-new", store._entry(*KERNEL)}


@pytest.mark.parametrize(("neighbour", "opened"), [("models", True), ("diary", False)])
def test_the_cache_folder_is_opened_to_readers_only_if_it_has_no_other_use(
    cache, neighbour, opened
):
    cache.mkdir(0o700)
    (cache / neighbour).mkdir(0o700)
    write_object(*KERNEL, CODE)
    let_everyone_read(store._entry(*KERNEL))
    modes = [place.stat().st_mode & 0o777 for place in (cache, cache / neighbour, cache.parent)]
    assert modes == [0o755 if opened else 0o700, 0o700, 0o700]


def test_a_user_with_no_home_gets_no_folder_called_tilde(monkeypatch):
    def unknown(uid):
        raise KeyError(uid)

    for name in ("TERCEL_CACHE_DIR", "HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", unknown)
    assert cache_dir() == Path("/.cache/tercel")
