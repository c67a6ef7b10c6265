import os
import shutil
import stat
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tb_onnx_names import ExportError
from tb_onnx_names.plugin import cache as cache_module
from tb_onnx_names.plugin.cache import MODEL, Cache


@pytest.fixture
def root(tmp_path):
    return tmp_path / "cache"


def put(cache, key, size=1000, name=MODEL):
    with cache.workspace() as workspace:
        (workspace / "result").mkdir()
        (workspace / "result" / name).write_bytes(key.encode().ljust(size))
        return cache.put(key, workspace / "result")


def keys(root):
    return sorted(entry.name for entry in (root / "entries").iterdir())


def test_the_entry_used_longest_ago_leaves_first(root):
    cache = Cache(root, 2500)
    for age, key in enumerate("ab"):
        put(cache, key)
        os.utime(root / "entries" / key, (age, age))
    assert cache.sizes("a") == {MODEL: 1000}
    put(cache, "c")
    assert keys(root) == ["a", "c"]


def test_the_number_of_entries_is_bounded_too(root, monkeypatch):
    monkeypatch.setattr(cache_module, "MAX_ENTRIES", 3)
    for key in "abcde":
        put(Cache(root, 10**9), key)
    assert len(keys(root)) == 3


def test_a_model_larger_than_the_cache_stays_until_the_next_model(root):
    cache = Cache(root, 100)
    put(cache, "large")
    put(cache, "preview", 10, "model.mapping.json")
    assert cache.sizes("large")
    os.utime(root / "entries/large", (0, 0))
    put(cache, "next")
    assert keys(root) == ["next"]


def test_an_open_download_outlasts_its_entry(root):
    cache = Cache(root, 100)
    put(cache, "a")
    os.utime(root / "entries/a", (0, 0))
    with ExitStack() as stack:
        opened = cache.open("a", stack)
        shutil.rmtree(root)
        assert opened[MODEL].read() == b"a".ljust(1000)
    assert put(cache, "b") == cache.sizes("b") == {MODEL: 1000}


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / MODEL).write_bytes(b"b".ljust(1000)),
        lambda entry: (entry / MODEL).write_bytes(b""),
        lambda entry: (entry / MODEL).unlink(),
        lambda entry: (entry / "manifest.json").write_text("{"),
        lambda entry: (entry / "manifest.json").write_text('{"a": {}}'),
        lambda entry: (entry / "manifest.json").unlink(),
        lambda entry: shutil.copytree(entry.with_name("other"), entry, dirs_exist_ok=True),
        lambda entry: (shutil.rmtree(entry), entry.write_text("a file")),
    ],
)
def test_a_damaged_entry_is_a_miss_and_can_be_made_again(root, damage):
    cache = Cache(root, 10**6)
    put(cache, "a")
    put(cache, "other")
    damage(root / "entries/a")
    assert cache.sizes("a") is None
    assert put(cache, "a") == cache.sizes("a") == {MODEL: 1000}


def test_no_folder_is_renamed_while_one_of_its_files_is_open(root, monkeypatch):
    """As on Windows, which refuses that."""
    rename = Path.rename

    def as_on_windows(folder, target):
        if any(Path(file.path).is_relative_to(folder) for file in psutil.Process().open_files()):
            raise PermissionError
        return rename(folder, target)

    monkeypatch.setattr(Path, "rename", as_on_windows)
    cache = Cache(root, 100)
    put(cache, "a")
    with ExitStack() as download:
        cache.open("a", download)
        os.utime(root / "entries/a", (0, 0))
        put(cache, "b")
        assert keys(root) == ["a", "b"]
    put(cache, "c")
    assert keys(root) == ["c"]
    (root / "entries/c" / MODEL).write_bytes(b"damaged")
    assert cache.sizes("c") is None
    assert keys(root) == []


def test_two_processes_may_make_the_same_entry(root):
    assert put(Cache(root, 10**6), "a") == put(Cache(root, 10**6), "a") == {MODEL: 1000}


def test_a_dead_processs_work_is_removed_and_a_living_ones_is_not(root):
    with Cache(root, 10**6).workspace() as living:
        (root / "work/dead").mkdir()
        put(Cache(root, 10**6), "a")
        assert {path.stem for path in (root / "work").iterdir()} == {living.name}
    assert not list((root / "work").iterdir())


def test_the_cache_is_private_to_its_user(root, monkeypatch):
    root.mkdir()
    root.chmod(0o777)
    put(Cache(root, 10**6), "a")
    assert stat.S_IMODE(root.stat().st_mode) == 0o700
    monkeypatch.setattr(os, "geteuid", lambda: root.stat().st_uid + 1)
    with pytest.raises(ExportError, match="another user"):
        Cache(root, 10**6).sizes("a")
