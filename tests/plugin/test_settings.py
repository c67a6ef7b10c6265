import argparse
from pathlib import Path

from tb_onnx_names.plugin.loader import Loader
from tb_onnx_names.plugin.settings import Settings


def settings(logdir, *flags):
    parser = argparse.ArgumentParser()
    Loader().define_flags(parser)
    return Settings.of(parser.parse_args(flags, argparse.Namespace(logdir=logdir, logdir_spec="", host=None)))


def test_a_message_shows_the_log_folder_as_it_was_given_and_no_other_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", "/var/secret")
    given = settings("logs", "--onnx_names_model_dir", "/mnt/secret/models")
    message = f"'{tmp_path}/logs/a', '/mnt/secret/models/b', '/var/secret/tb-onnx-names/c', {tmp_path}/logs2."
    assert given.redact(message) == "'logs/a', 'models/b', '<cache>/c', ./logs2."


def test_a_scope_is_not_taken_for_a_path(monkeypatch):
    monkeypatch.setenv("HOME", "/root")
    assert settings("logs").redact("'tree/root/x' and /root/x") == "'tree/root/x' and ~/x"


def test_a_relative_cache_home_is_ignored(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "here")
    assert settings("logs").cache_dir == Path.home() / ".cache/tb-onnx-names"
