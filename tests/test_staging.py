import errno
import os

from tb_onnx_names.staging import move_all, writing_into


def test_a_hidden_folder_that_cannot_be_removed_does_not_fail_finished_work(tmp_path, monkeypatch):
    def busy(*args, **kwargs):
        raise OSError(errno.EBUSY, "Device or resource busy")  # as on a network drive, while a file is open

    target = tmp_path / "model.onnx"
    with monkeypatch.context() as patch, writing_into(tmp_path, target) as (new, _):
        (new / target.name).write_text("new")
        move_all([(new / target.name, target)])
        patch.setattr(os, "rmdir", busy)
    assert target.read_text() == "new"
