"""What an install without tf-keras, or without its requirements, is told to do. scripts/check_stack.py installs."""

import shlex
import sys
import tomllib

import pytest
import tensorflow as tf
import tf_keras
from packaging.requirements import Requirement

from tb_onnx_names import ExportError
from tb_onnx_names.program import tf_private
from tests.support.doc_blocks import CHECKOUT, blocks
from tests.support.keras_models import dense_net, refusal


def test_the_docs_list_every_other_requirement_for_an_install_without_them():
    required = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["dependencies"]
    others = [each for each in required if Requirement(each).name not in ("tensorflow", "onnxruntime")]
    (code,) = (code for _, _, code in blocks(CHECKOUT / "docs" / "install.md") if "--no-deps ." in code)
    assert shlex.split(code.replace("\\\n", "").splitlines()[1]) == ["pip", "install", *others]


def test_a_keras_2_model_without_tf_keras_is_refused_with_the_command_that_fits(tmp_path, monkeypatch):
    dense_net(tf_keras).save(tmp_path / "model.h5")
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    monkeypatch.setattr(tf, "__version__", "2.19.1")
    assert refusal(tmp_path / "model.h5", tmp_path).endswith('pip install --no-deps "tf-keras==2.19.*"')


def test_a_private_part_that_tensorflow_lacks_is_an_error_about_versions():
    with pytest.raises(ExportError, match=f"does not work with TensorFlow {tf.__version__}"):
        tf_private._find("eager.no_such_module.execute")
