import json
import os

import pytest

from tb_onnx_names import ExportError, runs
from tb_onnx_names.options import Options
from tests.support.run_folders import chosen, log, refusal, save, select


def test_a_log_folder_of_links_to_runs_works(tmp_path, fit):
    save(fit / "checkpoints/epoch-1.keras")
    (links := tmp_path / "links").mkdir()
    (links / "best run").symlink_to(fit)
    stored = select(links / "best run/train", roots=[links])
    assert stored.checkpoint.label == chosen(links) == "checkpoints/epoch-1.keras"
    assert str(fit) in stored.roots and str(fit.parent) not in stored.roots


@pytest.mark.parametrize("with_roots", [False, True])
@pytest.mark.parametrize("link, target", [("model.keras", "private/model.keras"), ("checkpoints", "private")])
def test_a_link_cannot_lead_outside(tmp_path, fit, link, target, with_roots):
    save(tmp_path / "private/model.keras")
    (fit / link).symlink_to(tmp_path / target)
    roots = [fit.parent] if with_roots else None
    message = refusal(fit / "train", roots=roots)
    assert f"'{link}'" in message and "outside" in message
    assert chosen(fit / "train", roots=roots, model_dirs=[tmp_path / "private"]).endswith("model.keras")
    assert chosen(fit / "train", weights=fit / link).endswith("model.keras")


def test_a_checkpoint_behind_a_link_cannot_be_picked_in_the_tab(tmp_path, fit):
    (fit / "model.keras").symlink_to(save(tmp_path / "private/model.keras"))
    run = runs.describe(fit / "train", [fit.parent])
    with pytest.raises(ExportError, match="outside"):
        run.select(Options(), run.checkpoints()[0].id)


@pytest.mark.parametrize("part", ["variables", "variables/variables.data-00000-of-00001", "saved_model.pb"])
def test_no_part_of_a_saved_model_may_lie_outside(tmp_path, fit, part):
    inside = save(fit / "served", "saved_model") / part
    inside.symlink_to(inside.rename(tmp_path / "private"))
    assert "outside" in refusal(fit)


@pytest.mark.parametrize("path", ["{}/private/ckpt-1", "../../private/ckpt-1", "../other/ckpt-1"])
def test_a_checkpoint_file_cannot_name_what_is_not_the_runs(tmp_path, v1, path):
    save(tmp_path / "private/ckpt-1")
    log(v1.parent / "other", "v1")
    save(v1.parent / "other/ckpt-1")
    (v1 / "checkpoint").write_text(f'model_checkpoint_path: "{path.format(tmp_path)}"')
    assert "no weights" in refusal(v1, roots=[v1.parent])
    save(v1 / "ckpt-1")
    assert select(v1, roots=[v1.parent]).checkpoint.path == str(v1 / "ckpt-1")


def test_a_named_model_may_be_made_of_links_into_one_store(tmp_path):
    (tmp_path / "blobs").mkdir()
    for file in [*filter(os.path.isfile, save(tmp_path / "snapshot", "saved_model").rglob("*"))]:
        file.symlink_to(file.rename(tmp_path / "blobs" / file.name))
    assert chosen(tmp_path / "snapshot") == "snapshot"


def test_a_list_of_shards_cannot_name_other_folders(tmp_path, fit):
    private = save(tmp_path / "private.weights.h5")
    for name in str(private), os.path.relpath(private, fit):
        (fit / "model.weights.json").write_text(json.dumps({"weight_map": {"/layers/dense/vars": name}}))
        assert "names files in another folder" in refusal(fit)


def test_a_link_to_a_neighbours_weights_is_only_offered(fit):
    log(fit.parent / "other/train")
    (fit / "start.keras").symlink_to(save(fit.parent / "other/model.keras"))
    run = runs.describe(fit / "train", [fit.parent])
    assert run.state == "no_weights"
    assert [(each.label, each.certain) for each in run.checkpoints()] == [("start.keras", False)]


def test_a_model_folder_gives_a_run_what_has_its_relative_path_and_offers_the_rest(tmp_path, fit):
    log(fit.parent / "other/train")
    log(fit / "nested/train")
    for name in "other/epoch-5.keras", "fit/nested/epoch-6.keras", "loose.keras":
        save(tmp_path / "models" / name)

    def look():
        return runs.describe(fit / "train", [fit.parent], [tmp_path / "models"])

    assert look().state == "no_weights"
    (loose,) = look().checkpoints()
    assert (loose.label, loose.certain, loose.default) == ("models/loose.keras", False, False)
    assert look().select(Options(), loose.id).checkpoint.path == str(tmp_path / "models/loose.keras")
    save(tmp_path / "models/fit/epoch-2.keras")
    assert look().select(Options()).checkpoint.label == "models/fit/epoch-2.keras"


def test_a_relative_path_that_two_log_folders_share_is_not_certain(tmp_path, fit):
    log(tmp_path / "more/fit/train")
    save(tmp_path / "models/fit/model.keras")
    run = runs.describe(fit / "train", [fit.parent, tmp_path / "more"], [tmp_path / "models"])
    assert run.state == "no_weights"
    assert [each.certain for each in run.checkpoints()] == [False]


def test_a_link_to_a_later_checkpoint_outside_is_not_passed_over(fit, tmp_path):
    save(fit / "initial.keras", age=60)
    (fit / "last.keras").symlink_to(target := save(tmp_path / "disk/last.keras"))
    assert "'last.keras' cannot be used" in refusal(fit)
    assert chosen(fit, weights="last.keras") == "last.keras"
    save(target, age=120)
    assert chosen(fit) == "initial.keras"
