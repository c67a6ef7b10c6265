"""Models that read text, held to what Keras and TensorFlow compute. The function sweep has the single ops."""

import sys

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

import tb_onnx_names
from tb_onnx_names.errors import ExportError, UnsupportedOpsError, VerificationError
from tb_onnx_names.to_onnx.lowering.ops import strings_splitting
from tb_onnx_names.to_onnx.lowering.registry import HANDLERS
from tests.support.contract import EXTENSIONS, assert_close, assert_exports, run_onnx, session_of
from tests.support.functions import TEXTS, Trial

LINES = np.array(TEXTS, object)
CORPUS = ["It's a fine b, a FINE b!", "two gaps", "Été à İzmir", "犬と猫"]


def without_markup(text):
    return tf.strings.regex_replace(tf.strings.lower(text, "utf-8"), r"</?\w+>|\pP", " ")


def vectorizer(shape=(), package=keras, **config):
    layer = package.layers.TextVectorization(name="words", **config)
    layer.adapt(CORPUS)
    x = package.Input(shape, dtype="string", name="text")
    return package.Model(x, layer(x))


def classifier():
    words = vectorizer(output_sequence_length=6)
    return keras.Model(
        words.input, layers.Dense(2)(layers.GlobalAveragePooling1D()(layers.Embedding(20, 3)(words.output)))
    )


def exported(function, tmp_path, dtype="string", **options):
    traced = tf.function(function, input_signature=[tf.TensorSpec([None], dtype, "x")], autograph=False)
    return onnx.load(tb_onnx_names.export(traced, tmp_path / "model.onnx", **options).path)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"output_sequence_length": 4, "standardize": "strip_punctuation", "ngrams": (1, 3)},
        {"output_mode": "multi_hot", "standardize": "lower", "max_tokens": 30, "pad_to_max_tokens": True},
        {"output_mode": "count", "ngrams": 2, "shape": (1,)},
        {"output_mode": "tf_idf", "standardize": without_markup},
        {"split": "character", "output_sequence_length": 9},
        {"split": None, "shape": (1,), "output_sequence_length": 2},
        {"split": lambda text: tf.strings.split(text, ","), "standardize": None},
    ],
    ids=lambda config: "-".join(config),
)
def test_text_vectorization_gives_the_ids_that_keras_gives(config, tmp_path):
    model = vectorizer(**config)
    lines = LINES.reshape(-1, *config.get("shape", ()))
    file, _ = assert_exports(model, [lines], [model(tf.constant(lines))], tmp_path, extensions=True)
    assert file.graph.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert_close(run_onnx(file, {"text": lines[:2]})[0], model(tf.constant(lines[:2])))  # These hold no word.


@pytest.mark.parametrize("kind", ["keras", "saved_model", "logged", "keras2"])
def test_text_is_exported_from_every_kind_of_source(kind, tmp_path):
    model, source = classifier(), tmp_path / "source"
    if kind == "keras":
        model.save(source := tmp_path / "source.keras")
    elif kind == "saved_model":
        model.export(str(source), verbose=False)
    elif kind == "logged":
        tb_onnx_names.log_model(model, source, step=1)
    else:
        model = vectorizer(package=tf_keras, output_mode="tf_idf")
        model.save(source, save_format="tf")
    _, mapping = assert_exports(source, [LINES], [model(tf.constant(LINES))], tmp_path, extensions=True)
    assert mapping["verification"]["reference"]


def test_hashed_features_fall_into_the_bins_that_keras_gives(tmp_path):
    word, number = keras.Input((), dtype="string"), keras.Input((), dtype="int64")
    outputs = [
        layers.Hashing(1000, mask_value="")(word),
        layers.Hashing(5, salt=[3, -4], output_mode="one_hot")(word),
        layers.HashedCrossing(1000)((word, number)),
        layers.StringLookup(vocabulary=["a"], num_oov_indices=99)(word),
    ]
    model, feeds = keras.Model([word, number], outputs), [LINES, np.arange(len(LINES)) - 3]
    assert_exports(model, feeds, model(list(map(tf.constant, feeds))), tmp_path, extensions=True)


def test_hashed_integers_need_no_extensions(tmp_path):
    x = keras.Input((), dtype="int64")
    outputs = [layers.Hashing(10**9)(x), layers.Hashing(10**9, salt=7)(x), layers.HashedCrossing(10**9)((x, x))]
    model = keras.Model(x, outputs)
    powers = 10 ** np.arange(19)
    numbers = np.array([*powers, *(powers - 1), *-powers, 2**63 - 1, -(2**63)])
    assert_exports(model, [numbers], model(numbers), tmp_path)


def hashes(x):
    most = 2**63 - 1
    strong = tf.strings.to_hash_bucket_strong(x, most, [1, 2**62])
    return tf.strings.to_hash_bucket_fast(x, most), strong, tf.strings.to_hash_bucket(x, most)


def test_every_hash_is_tensorflows_at_every_length(tmp_path):
    letters = np.random.default_rng(0).choice(list("abcXYZ 019"), 200)
    texts = np.array(["".join(letters[:size]) for size in range(200)] + TEXTS, object)
    session = session_of(exported(hashes, tmp_path, extensions=True))
    for batch in (texts, texts[:33], texts[:1], texts[:0]):
        np.testing.assert_array_equal(session.run(None, {"x": batch}), hashes(batch))


def many_ops(x):
    words = tf.strings.split(tf.strings.strip(tf.strings.lower(x)))
    return [
        tf.strings.ngrams(words, [1, 2]).to_tensor(),
        tf.strings.split(x, "aa", 2).to_tensor("?"),
        tf.strings.unicode_decode(x, "UTF-8").to_tensor(),
        tf.strings.lower(x, "utf-8"),
        tf.strings.length(x),
        tf.strings.to_hash_bucket_fast(x, 2**62),
    ]


def test_any_text_gives_what_tensorflow_gives(tmp_path):
    session = session_of(exported(many_ops, tmp_path, extensions=True, verify=False))
    characters = st.sampled_from(" \t\naaAΣ'.\xa0") | st.characters(min_codepoint=1, codec="utf-8")

    @settings(derandomize=True, max_examples=30, deadline=None, database=None)
    @given(st.lists(st.text(characters), min_size=1, max_size=4))
    def check(texts):
        for got, want in zip(session.run(None, {"x": np.array(texts, object)}), many_ops(texts), strict=True):
            assert_close(got, want.numpy())

    check()


def test_patterns_and_cases_know_the_characters_that_tensorflow_knows(tmp_path):
    def function(x):
        patterns = [r"\pL", r"[^\p{P}\PN]", r"[[\p{Han}]", r"\\pL|\Q\pL\E"]
        return [*(tf.strings.regex_replace(x, each, "") for each in patterns), tf.strings.upper(x, "utf-8")]

    every = "".join(map(chr, [*range(1, 0xD800), *range(0xE000, 0x33000)]))
    x = np.array([every[start : start + 500] for start in range(0, len(every), 500)] + [r"\pL"], object)
    for got, want in zip(run_onnx(exported(function, tmp_path, extensions=True), {"x": x}), function(x), strict=True):
        assert_close(got, want.numpy())


@pytest.mark.parametrize(
    "expression",
    [
        "tf.strings.ngrams(tf.strings.split(tf.reshape(texts, [-1])), [1, 2]), tf.strings.split(texts, '--', 1)",
        "tf.strings.join([texts, others], '-'), tf.strings.reduce_join(texts, 1), texts == others",
        r"tf.strings.regex_full_match(texts, r'[\pL ]*'), tf.compat.v1.string_split(texts[:, 5], ', ', False)",
    ],
)
def test_from_opset_20_splitting_and_joining_take_standard_nodes(expression, tmp_path):
    Trial(expression).check(tmp_path, opset=20)


@pytest.mark.parametrize("opset", [13, 20])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.strings.length(x, unit="UTF8_CHAR"),
        lambda x: tf.strings.regex_replace(tf.strings.lower(x[:, None]), "b", "c"),
        lambda x: tf.map_fn(tf.strings.strip, x),
    ],
    ids=["length", "replace", "loop"],
)
def test_a_text_that_the_extensions_would_cut_at_a_nul_fails_the_run(function, opset, tmp_path):
    session = session_of(exported(function, tmp_path, extensions=True, opset=opset), log_level=4)
    whole = np.array(["a", "aB "], object)
    assert_close(session.run(None, {"x": whole})[0], function(tf.constant(whole)).numpy())
    for texts in ["a", "a\0b"], ["\0"], ["a\0", "a"]:
        with pytest.raises(Exception, match="out of data bounds"):
            session.run(None, {"x": np.array(texts, object)})


def test_a_text_is_checked_for_nul_once(tmp_path):
    def function(x):
        return tf.strings.regex_replace(tf.strings.regex_replace(x, "a", "b"), "b", "c"), tf.strings.strip(x)

    types = [node.op_type for node in exported(function, tmp_path, extensions=True).graph.node]
    assert types.count("StringRegexReplace") == 3 + 1


@pytest.mark.parametrize("pattern", ["[\0-\x1f]", "\0|b", "\\\0|b", "\\Q\0\\E|b"])
def test_a_pattern_may_hold_a_nul(pattern, tmp_path):
    x = np.array(["a\tb", "ab"], object)
    model = exported(lambda x: tf.strings.regex_replace(x, pattern, "-"), tmp_path, extensions=True, verify=False)
    assert_close(run_onnx(model, {"x": x})[0], tf.strings.regex_replace(x, pattern, "-").numpy())


def test_standard_nodes_read_past_a_nul(tmp_path):
    def function(x):
        return tf.strings.regex_full_match(x, r"\pL\p{Cc}\pL"), tf.strings.split(tf.strings.lower(x) + "!").to_tensor()

    x = np.array(["A\0B", "a\0 b"], object)
    results = run_onnx(exported(function, tmp_path, opset=20), {"x": x})
    for got, want in zip(results, function(tf.constant(x)), strict=True):
        assert_close(got, want.numpy())


@pytest.mark.parametrize("function", [lambda x: x + "\0", lambda x: tf.strings.regex_replace(x, "a", "\0")])
def test_a_constant_with_a_nul_is_refused(function, tmp_path):
    with pytest.raises(UnsupportedOpsError, match="constant text with the character NUL"):
        exported(function, tmp_path, extensions=True)


def test_the_option_adds_no_domain_to_a_model_that_needs_none(tmp_path):
    model = exported(tf.strings.lower, tmp_path, extensions=True)
    assert EXTENSIONS not in {opset.domain for opset in model.opset_import}


def test_without_the_option_the_refusal_offers_it_and_the_cut(tmp_path):
    with pytest.raises(UnsupportedOpsError, match=r"(?s)'words' \(TextVectorization\).*--extensions.*--input words"):
        tb_onnx_names.export(classifier(), tmp_path / "model.onnx")


def test_without_the_package_the_refusal_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime_extensions", None)
    with pytest.raises(ExportError, match="pip install onnxruntime-extensions"):
        tb_onnx_names.export(classifier(), tmp_path / "model.onnx", extensions=True, verify=False)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("op_type", ["StringLower", "StaticRegexReplace"])
def test_verification_notices_a_standardization_that_is_left_out(op_type, tmp_path, monkeypatch):
    monkeypatch.setitem(HANDLERS, op_type, lambda b, op, x: b.Identity(x))
    with pytest.raises(VerificationError, match="'words'"):
        tb_onnx_names.export(classifier(), tmp_path / "model.onnx", extensions=True)


def test_verification_notices_a_split_at_spaces_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(strings_splitting, "WHITE_SPACE", " ")
    with pytest.raises(VerificationError, match="'words'"):
        tb_onnx_names.export(classifier(), tmp_path / "model.onnx", extensions=True)


def test_a_model_that_cuts_characters_apart_is_verified_on_ascii(tmp_path):
    model = exported(lambda x: tf.strings.bytes_split(x).to_tensor(), tmp_path, extensions=True)
    assert run_onnx(model, {"x": np.array(["ab", ""], object)})[0].tolist() == [["a", "b"], ["", ""]]


def test_a_table_of_float64_keeps_every_digit(tmp_path):
    entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], np.array([0.1, 1e-60]))
    table, words = tf.lookup.StaticHashTable(entries, np.float64(1 / 3)), np.array(["b", "?", "a"], object)
    (got,) = run_onnx(exported(lambda x: table.lookup(x), tmp_path), {"x": words})
    np.testing.assert_array_equal(got, table.lookup(tf.constant(words)))


@pytest.mark.parametrize("default", [[0.5, -1.0], ["no", "none"], 7])
@pytest.mark.parametrize("count", [0, 2])
def test_a_table_may_be_empty_or_hold_a_row_for_each_key(default, count, tmp_path):
    module, default = tf.Module(), tf.constant(default)
    module.table = tf.lookup.experimental.MutableHashTable(tf.int64, default.dtype, default)
    module.table.insert(np.int64([3, 9])[:count], tf.stack([default + default, default + default + default])[:count])
    module.find = tf.function(lambda x: module.table.lookup(x), [tf.TensorSpec([None], tf.int64, "x")], autograph=False)
    tf.saved_model.save(module, str(tmp_path / "saved"), module.find)
    x = np.int64([9, 4, 3])
    assert_exports(tmp_path / "saved", [x], [module.find(x).numpy()], tmp_path)


def test_a_ragged_range_of_floats_ends_where_tensorflows_does(tmp_path):
    def lengths(x):
        return tf.ragged.range(0.0, x, 0.1).row_lengths()

    limits = np.float32([0.3, 0.6, 0.7, 1.2])
    np.testing.assert_array_equal(run_onnx(exported(lengths, tmp_path, "float32"), {"x": limits})[0], lengths(limits))


def test_a_vocabulary_that_is_not_utf8_is_refused(tmp_path):
    with pytest.raises(UnsupportedOpsError, match=r"'words'.*vocabulary has b'.*UTF-8"):
        tb_onnx_names.export(vectorizer(split=tf.strings.bytes_split), tmp_path / "model.onnx", extensions=True)
