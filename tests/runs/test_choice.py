import os
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names.runs import steps
from tests.support.run_folders import choice, chosen, log, log_events, originals, refusal, save, select

DAY = 24 * 3600


@pytest.mark.parametrize(
    "names",
    [
        ["epoch-2.keras", "epoch-9.keras", "epoch-10.keras"],
        ["weights.09-0.91.h5", "weights.10-0.35.h5"],
        ["0.91-9.keras", "0.35-10.keras"],
        ["model.9.0.91.h5", "model.10.0.35.h5"],
        ["model.0.91.9.h5", "model.0.35.10.h5"],
        ["9-acc_1.0.56.h5", "10-acc_0.0.28.h5"],
        ["loss0.91.9.h5", "loss0.35.10.h5"],
        ["ep009-loss112.345-val_loss99.1.h5", "ep010-loss12.345-val_loss9.1.h5"],
        ["9--0.50.keras", "10-nan.keras", "11-1.2e-05.keras", "12-3e-06.keras"],
        ["acc_97_epoch_9.keras", "acc_93_epoch_10.keras"],
        ["9epochs.keras", "10epochs.keras"],
        ["model9.weights.h5", "model10.weights.h5"],
        ["resnet50_9.keras", "resnet50_10.keras"],
        ["epoch=1-step=900.keras", "epoch=2-step=1000.keras", "epoch=2-step=1100.keras"],
        ["model.ckpt-100000", "model.ckpt-101010"],
        ["epoch_9/model.keras", "epoch_10/model.keras"],
        ["model.ckpt-90", "model.ckpt-100"],
    ],
    ids=lambda names: names[-1],
)
def test_the_highest_step_wins_though_it_was_copied_first(fit, names):
    for age, name in enumerate(names):
        save(fit / name, age=10 * age)
    assert chosen(fit / "train") == names[-1]


@pytest.mark.parametrize(
    "older, newer",
    [
        ("stage_1_epoch_50.keras", "stage_2_epoch_05.keras"),
        ("epoch9_9731.keras", "epoch10_9312.keras"),
        ("batch-900-epoch-1.keras", "batch-100-epoch-2.keras"),
        ("9/ckpt-900", "10/ckpt-1000"),
        ("20250130-235959.keras", "20250131-000100.keras"),
        ("2025-01-31.keras", "2025-02-01.keras"),
        ("2025-01-31_epoch50.keras", "2025-02-01_epoch05.keras"),
        ("epoch50_20250131.keras", "epoch05_20250201.keras"),
    ],
)
def test_two_counters_or_a_date_count_only_if_the_times_agree(fit, older, newer):
    save(fit / older, age=10)
    save(fit / newer, age=5)
    assert chosen(fit) == newer
    save(fit / older)
    assert choice(fit) == ("weights", [older, newer])


@pytest.mark.parametrize(
    "older, newer",
    [
        ("epoch_50_stage_1.keras", "epoch_05_stage_2.keras"),
        ("s1_e50.keras", "s2_e05.keras"),
        ("model_31012025.keras", "model_01022025.keras"),
        ("model_123124.keras", "model_010125.keras"),
        ("12-31.keras", "01-01.keras"),
    ],
)
def test_names_that_mislead_are_a_choice_with_the_last_written_first(fit, older, newer):
    save(fit / older, age=5)
    save(fit / newer)
    assert choice(fit) == ("weights", [newer, older])


@pytest.mark.parametrize(
    "names",
    [
        ["best.keras", "last.keras"],
        ["best.keras", "epoch-10.keras"],
        ["loss-0.35.keras", "loss-0.91.keras"],
        ["val_acc_93.keras", "val_acc_97.keras"],
        ["val_mape_12.keras", "val_mape_31.keras"],
        ["fold1.keras", "fold2.keras"],
        ["kfold_1.keras", "kfold_2.keras"],
        ["dropout_20.keras", "dropout_50.keras"],
        ["fold_1/epoch-3.keras", "fold_2/epoch-5.keras"],
        ["1/epoch-3.keras", "2/epoch-5.keras"],
        ["vgg16.keras", "vgg19.keras"],
        ["epoch-3-0.35.keras", "epoch-3-0.91.keras"],
        ["1_20.keras", "2_10.keras"],
        ["model.keras", "model (1).keras"],
        ["model.keras", "model.weights.h5"],
    ],
    ids="+".join,
)
def test_names_that_leave_a_choice_are_refused_with_the_candidates(fit, names):
    for name in names:
        save(fit / name)
    message = refusal(fit / "train")
    assert all(f"'{name}'" in message for name in names) and "--weights" in message
    assert [chosen(fit / "train", weights=name) for name in names] == names


@given(
    st.sampled_from(
        ["weights.{e:02d}-{l:.2f}", "{l:.4f}_{e}", "epoch={e}-val_loss={l:.3f}", "cp-{e:04d}", "e{e}_{l:.1e}"]
    ),
    st.dictionaries(st.integers(0, 10**7), st.floats(-1e4, 1e4) | st.just(float("nan")), min_size=2, max_size=6),
)
def test_names_from_one_format_string_sort_by_their_epoch(template, losses):
    names = [steps.parse(template.format(e=epoch, l=loss) + ".weights.h5") for epoch, loss in losses.items()]
    assert len({name.pattern for name in names}) == 1
    assert steps.order(names) == [(epoch,) for epoch in losses]


def test_a_lower_epoch_saved_much_later_is_a_choice(fit):
    save(fit / "epoch-10.keras", age=DAY)
    save(fit / "epoch-2.keras", age=100)
    save(fit / "epoch-3.keras")
    assert "'epoch-3.keras' and 'epoch-10.keras'" in refusal(fit)


def test_training_again_at_once_is_told_by_its_new_event_file(fit):
    save(fit / "epoch-10.keras", age=20)
    save(fit / "epoch-3.keras")
    assert chosen(fit) == "epoch-10.keras"
    log(fit / "train", begun=int(time.time()) - 10)
    assert "'epoch-3.keras' and 'epoch-10.keras'" in refusal(fit)


def test_one_epoch_in_two_formats_is_one_checkpoint(fit):
    save(fit / "epoch-3.keras")
    save(fit / "epoch-3.weights.h5")
    assert chosen(fit) == "epoch-3.keras"
    save(fit / "epoch-3.keras", age=DAY)
    assert choice(fit) == ("weights", ["epoch-3.weights.h5", "epoch-3.keras"])


def test_training_again_is_told_though_the_first_event_file_was_deleted(tmp_path):
    save(tmp_path / "epoch-10.keras", age=20)
    log(tmp_path / "train", begun=int(time.time()) - 10)
    save(tmp_path / "epoch-3.keras")
    assert choice(tmp_path) == ("weights", ["epoch-3.keras", "epoch-10.keras"])


def test_a_whole_model_does_not_stand_in_for_the_graph_that_was_asked_for(fit):
    log(fit / "train", "v1", begun=1)
    save(fit / "model.keras")
    assert "cannot give weights to the graph 'graph'" in refusal(fit, weights="model.keras", signature="graph")


def test_a_stored_model_with_other_layers_is_not_chosen_but_may_be_asked_for(fit):
    save(fit / "teacher.keras", "narrow.keras")
    assert "layers of 'teacher.keras' are not" in refusal(fit)
    save(fit / "student.weights.h5")
    assert chosen(fit) == "student.weights.h5"
    assert chosen(fit, weights="teacher.keras") == "teacher.keras"


@pytest.mark.parametrize(
    "text",
    [
        'model_checkpoint_path: "ckpt-2"\nall_model_checkpoint_paths: "ckpt-10"\n',
        'all_model_checkpoint_paths: "ckpt-10"\nmodel_checkpoint_path: "/home/elsewhere/logs/ckpt-2"\n',
        'model_checkpoint_path: "C:\\\\Users\\\\Zo\\303\\253\\\\ckpt-2"\r\n',
        'model_checkpoint_path: "C:\\new\\table\\ckpt-2"',
        'model_checkpoint_path: "/home/o\\\'brien/ckpt-2"',
        'model_checkpoint_path: "gs://bucket/run/ckpt-2"',
        "\ufeff# by hand\n  model_checkpoint_path : './ckpt-2.index'  # the best\n",
        "model_checkpoint_path: “ckpt-2”",
    ],
)
def test_the_checkpoint_file_names_the_newest_wherever_it_was_written(v1, text):
    save(v1 / "ckpt-2", age=DAY)
    save(v1 / "ckpt-10")
    (v1 / "checkpoint").write_text(text, encoding="utf-8", newline="")
    assert chosen(v1) == "ckpt-2"


@pytest.mark.parametrize("data", [b"", b"\xff\x00garbage", b'model_checkpoint_path: "gone-50"', b"model_checkpoint_pa"])
def test_steps_decide_where_the_checkpoint_file_is_not_valid(v1, data):
    save(v1 / "ckpt-2")
    save(v1 / "ckpt-10")
    (v1 / "checkpoint").write_bytes(data)
    assert chosen(v1) == "ckpt-10"


def test_a_checkpoint_file_may_escape_accents(v1):
    save(v1 / "modèle-1")
    save(v1 / "modèle-2")
    (v1 / "checkpoint").write_text(r'model_checkpoint_path: "mod\303\250le-1"')
    assert chosen(v1) == "modèle-1"


def test_a_checkpoint_may_have_been_saved_to_a_folders_name(fit):
    save(fit / "kept/x")
    for file in (fit / "kept").iterdir():
        file.rename(file.with_name(file.name[1:]))
    (fit / "kept/checkpoint").write_text('model_checkpoint_path: "."')
    assert select(fit).checkpoint.path == select(fit, weights="kept").checkpoint.path == f"{fit}/kept/"


def test_what_the_callback_saves_for_the_projector_comes_last(fit):
    save(fit / "train/keras_embedding.ckpt-3.weights.h5")
    assert chosen(fit) == "train/keras_embedding.ckpt-3.weights.h5"
    save(fit / "model.keras")
    assert chosen(fit) == "model.keras"


def test_shards_are_one_checkpoint(fit):
    shards = [shutil.copy(file, fit) for file in sorted(originals().glob("sharded*"))]
    assert len(shards) > 2
    assert chosen(fit) == chosen(shards[-1]) == "sharded.weights.json"


def test_weights_without_a_graph_give_way_to_a_whole_model(tmp_path):
    log_events(tmp_path / "train")
    save(tmp_path / "epoch-9.weights.h5")
    message = refusal(tmp_path)
    assert "no graph" in message and "log_model(" in message and "Callback(" in message
    save(tmp_path / "export/9", "saved_model", age=5)
    save(tmp_path / "export/10", "saved_model", age=DAY / 1000)
    assert chosen(tmp_path) == "export/10"


@pytest.mark.parametrize("name, original", [("9.weights.h5", None), ("9.h5", "weights.h5"), ("ckpt-9", None)])
def test_weights_without_a_graph_show_that_a_whole_model_is_out_of_date(tmp_path, name, original):
    log_events(tmp_path / "train")
    save(tmp_path / "export", "saved_model", age=DAY)
    save(tmp_path / name, original)
    assert choice(tmp_path) == ("weights", ["export", name])
    assert select(tmp_path, need_weights=False).checkpoint.label == "export"


def test_a_stored_model_lends_its_architecture_to_other_weights(tmp_path):
    stored = select(save(tmp_path / "model.keras"), weights=save(tmp_path / "other/late.weights.h5"))
    assert (stored.graph.kind, stored.checkpoint.kind) == ("keras_json", "keras_weights")
    assert b'"hidden"' in stored.graph.data


@pytest.mark.parametrize(
    "name, age, is_a_choice",
    [
        ("model.keras", 5, False),
        ("epoch-9.keras", 5, False),
        ("ckpt-5000", 5, False),
        ("epoch-10.keras", -0.5, False),
        ("epoch-10.keras", -5, True),
        ("epoch-11.keras", 5, True),
        ("final.keras", -0.5, True),
        ("best.weights.h5", 5, True),
        ("Best/model.keras", DAY, True),
    ],
)
def test_a_logged_model_is_a_choice_beside_a_later_or_a_best_checkpoint(fit, name, age, is_a_choice):
    save(fit / name, age=age)
    written = time.time()
    for step in 9, 10:
        (fit / f"onnx_names/{step}").mkdir(parents=True)
        (fit / f"onnx_names/{step}/model.json").write_text("{}")
        os.utime(fit / f"onnx_names/{step}/model.json", (written, written))
    if is_a_choice:
        assert choice(fit) == ("weights", [name, "onnx_names/10"] if age < 0 else ["onnx_names/10", name])
    else:
        assert chosen(fit) == "onnx_names/10"


def test_previews_and_untrained_exports_need_no_weights(fit):
    message = refusal(fit)
    assert "no weights" in message and "log_model(" in message and "--untrained" in message
    for stored in select(fit, untrained=True), select(fit, need_weights=False):
        assert (stored.graph.kind, stored.checkpoint) == ("keras_json", None)
    save(fit / "best.weights.h5")
    save(fit / "last.weights.h5")
    assert select(fit, untrained=True).checkpoint is None
    assert select(fit, need_weights=False).graph.kind == "keras_json"
