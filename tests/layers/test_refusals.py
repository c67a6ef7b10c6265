"""One refusal lists every layer that cannot be converted, and the cut that it suggests works."""

import re

import keras
import numpy as np
import pytest
from keras import layers

import tb_onnx_names
from tb_onnx_names.errors import UnsupportedOpsError
from tests.support.contract import assert_exports
from tests.support.sweep import unsettle


def recommender():
    user, query = (keras.Input((1,), dtype="string", name=name) for name in ("user", "query"))
    ids = [
        layers.Hashing(8, name="bucket")(user),
        layers.HashedCrossing(8, name="cross")((user, query)),
        layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=3, name="words")(query),
    ]
    vectors = [layers.Flatten()(layers.Embedding(8, 2)(each)) for each in ids]
    score = layers.Dense(1, name="score")(layers.Concatenate()(vectors))
    return unsettle(keras.Model([user, query], score)), keras.Model(ids, score)


def test_one_refusal_names_every_layer_and_a_cut_that_exports(tmp_path):
    model, rest = recommender()
    with pytest.raises(UnsupportedOpsError) as refusal:
        tb_onnx_names.export(model, tmp_path / "model.onnx")
    message = str(refusal.value)
    for layer in ("'bucket' (Hashing)", "'cross' (HashedCrossing)", "'words' (TextVectorization)"):
        assert layer in message

    cuts = re.findall(r"--input ([\w/:]+)", message)
    assert sorted(cuts) == ["bucket", "cross", "words"]
    feeds = {"bucket": np.array([[7], [2]]), "cross": np.array([[0], [5]]), "words": np.array([[2, 3, 0], [1, 0, 0]])}
    assert_exports(model, feeds, [rest(list(feeds.values()))], tmp_path, inputs=list(feeds))


def test_a_lookup_that_hashes_unknown_words_is_refused_like_hashing(tmp_path):
    x = keras.Input((2,), dtype="string")
    model = keras.Model(x, layers.StringLookup(vocabulary=["a"], num_oov_indices=2, name="ids")(x))
    with pytest.raises(UnsupportedOpsError, match=r"(?s)'ids' \(StringLookup\).*--extensions"):
        tb_onnx_names.export(model, tmp_path / "model.onnx")
