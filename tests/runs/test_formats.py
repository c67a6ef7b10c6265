"""Checkpoints of other writers: those that are read, those that are passed over, and those that are refused by name."""

import itertools
import os
import shutil
import struct

import cramjam
import google_crc32c
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.internal.decoder import _DecodeVarint
from google.protobuf.internal.encoder import _VarintBytes

from tests.support.contract import assert_exports
from tests.support.keras_models import both_generations, floats, results
from tests.support.run_folders import chosen, log, originals, refusal, save, select

DAY = 24 * 3600


def compress_index(index):
    """Rewrites a small index, whose one block of data comes first, with Snappy."""
    table, handles, at = index.read_bytes(), [], len(index.read_bytes()) - 48
    for _ in range(4):
        value, at = _DecodeVarint(table, at)
        handles.append(value)
    written = bytearray()

    def add(block):
        start, packed = len(written), bytes(cramjam.snappy.compress_raw(block)) + b"\1"
        crc = google_crc32c.value(packed)
        written.extend(packed + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF))
        return _VarintBytes(start) + _VarintBytes(len(packed) - 1)

    data, no_restarts = add(table[: handles[0] - 5]), struct.pack("<II", 0, 1)
    footer = add(no_restarts) + add(bytes([0, 1, len(data)]) + b"\xff" + data + no_restarts)
    index.write_bytes(written + footer.ljust(40, b"\0") + table[-8:])


def test_an_index_with_snappy_blocks_is_read_and_checked(v1, tmp_path):
    save(v1 / "ckpt-1")
    compress_index(v1 / "ckpt-1.index")
    x = floats(2, 3)
    assert_exports(v1, [x], [x @ tf.train.load_variable(str(v1 / "ckpt-1"), "layer/w")], tmp_path)
    os.truncate(v1 / "ckpt-1.data-00000-of-00001", 100)
    assert "cut short" in refusal(v1)


def test_a_snappy_block_that_claims_gigabytes_is_corrupt(v1):
    save(v1 / "ckpt-1")
    compress_index(index := v1 / "ckpt-1.index")
    index.write_bytes(b"\xff\xff\xff\xff\x0f" + index.read_bytes()[5:])
    assert "its .index file is corrupt" in refusal(v1)


@both_generations
def test_a_backup_serves_only_where_the_user_saved_nothing(k, tmp_path):
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    run, x = tmp_path / "run", floats(4, 3)
    model = k.Sequential([k.Input((3,)), k.layers.Dense(2)])
    model.compile("sgd", "mse")
    callbacks = [
        k.callbacks.ModelCheckpoint(f"{run}/kept/epoch-{{epoch}}.keras"),
        k.callbacks.BackupAndRestore(f"{run}/spare"),
        k.callbacks.LambdaCallback(on_epoch_begin=interrupt),
    ]
    with pytest.raises(KeyboardInterrupt):
        model.fit(x, x[:, :2], epochs=4, verbose=0, callbacks=callbacks)
    _, mapping = assert_exports(run, [x], results(model, x), tmp_path)
    assert mapping["source"]["checkpoint"] == "kept/epoch-2.keras"
    shutil.rmtree(run / "kept")
    log(run / "train")
    assert chosen(run).startswith("spare/")


@pytest.mark.parametrize("name", ["latest.weights.h5", "chief/ckpt-1"])
def test_a_users_checkpoint_may_be_named_like_a_backup(fit, name):
    save(fit / name)
    save(fit / "best.keras")
    assert f"'{name}'" in refusal(fit)


def save_orbax(folder, marker="_CHECKPOINT_METADATA", age=0):
    (folder / "pytree/d").mkdir(parents=True)
    (folder / marker).touch()
    os.utime(folder / marker, (os.path.getmtime(folder) - age,) * 2)
    return folder


@pytest.mark.parametrize("marker", ["_CHECKPOINT_METADATA", "orbax.checkpoint", "_METADATA"])
def test_orbax_is_refused_by_name(fit, tmp_path, marker):
    for folder, step in itertools.product([fit / "kept", tmp_path / "alone"], ["9", "10"]):
        save_orbax(folder / step, marker)
    for message in refusal(fit), refusal(fit, weights="kept"), refusal(tmp_path / "alone"), refusal(fit / "kept/10"):
        assert "10' cannot be used: it is in the format of Orbax" in message
    assert select(fit, untrained=True).graph.name == "keras"


def test_an_unreadable_format_counts_beside_a_readable_one_only_if_it_is_much_later(fit):
    save_orbax(fit / "10")
    save(fit / "model.keras", age=5)
    assert chosen(fit) == "model.keras"
    save(fit / "model.keras", age=DAY)
    assert "Orbax" in refusal(fit) and "'model.keras' is complete" in refusal(fit)


@pytest.mark.parametrize("name", ["model.ckpt-100", "vgg_16.ckpt", "net-100"])
def test_a_checkpoint_from_before_0_12_is_refused_by_name(v1, tmp_path, name):
    for folder in v1, tmp_path / "alone":
        folder.mkdir(exist_ok=True)
        tf.raw_ops.Save(filename=str(folder / name), tensor_names=["layer/w"], data=[np.ones((3, 50), "float32")])
        shutil.copy(originals() / "v1/ckpt.meta", folder / f"{name}.meta")
        for source in folder, folder / name, folder / f"{name}.meta":
            message = refusal(source)
            assert f"'{name}' cannot be used" in message and "before 0.12" in message
        assert select(folder / f"{name}.meta", untrained=True).checkpoint is None


def test_another_programs_ckpt_file_is_no_checkpoint(fit):
    (fit / "last.ckpt").write_bytes(b"PK" * 100)
    assert "no weights" in refusal(fit) and "not a kind of model" in refusal(fit / "last.ckpt")
    assert "no checkpoint 'last.ckpt'" in refusal(fit, weights="last.ckpt")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_a_checkpoint_file_that_is_not_utf8_is_refused_by_name(v1, encoding):
    save(v1 / "modèle-2")
    save(v1 / "modèle-10")
    (v1 / "checkpoint").write_text('model_checkpoint_path: "modèle-2"', encoding=encoding)
    assert "'checkpoint' in 'v1'" in refusal(v1) and "not UTF-8" in refusal(v1)
    assert chosen(v1, weights="modèle-2") == "modèle-2"
