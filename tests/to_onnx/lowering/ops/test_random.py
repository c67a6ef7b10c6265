"""The written file draws from the distribution that TensorFlow draws from, and keeps the numbers of a seed."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import tensorflow as tf

import tb_onnx_names
from tb_onnx_names.errors import UnsupportedOpsError, VerificationError
from tb_onnx_names.to_onnx.lowering.registry import HANDLERS
from tests.support.contract import assert_close, assert_well_formed, node_types

MANY = 20_000
LOGITS = [[0.0, 1.0, -np.inf, 2.0]]


def exported(code, tmp_path, *specs):
    """The function, a session on its file, and the types of the file's nodes."""
    function = tf.function(code, input_signature=specs or [tf.TensorSpec([None], name="x")], autograph=False)
    result = tb_onnx_names.export(function, tmp_path / "model.onnx")
    model = onnx.load(result.path)
    assert_well_formed(model, result.mapping)
    assert result.mapping["verification"]["reference"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.mapping.json", "model.onnx"]
    return function, ort.InferenceSession(str(result.path)), node_types(model)


def distance(one, other):
    """Kolmogorov and Smirnov's. Samples of 20,000 from one distribution exceed 0.035 once in ten billion times."""
    one, other = np.sort(np.ravel(one).astype(float)), np.sort(np.ravel(other).astype(float))
    points = np.concatenate([one, other])
    shares = [np.searchsorted(sample, points, "right") / len(sample) for sample in (one, other)]
    return np.abs(shares[0] - shares[1]).max()


def drawn_seed():
    return tf.random.uniform([2], 0, tf.int32.max, tf.int32)


def stateful_draws(x):
    shape, count = tf.shape(x), tf.size(x)
    return {
        "normal": tf.random.normal(shape, 3.0, 2.0),
        "normal_double": tf.random.normal(shape, dtype=tf.float64),
        "normal_half": tf.random.normal(shape, dtype=tf.float16),
        "fixed_shape": tf.random.normal([MANY]),
        "truncated": tf.random.truncated_normal(shape, stddev=3.0),
        "uniform": tf.random.uniform(shape, -2.0, 5.0),
        "uniform_half": tf.random.uniform(shape, dtype=tf.float16),
        "integers": tf.random.uniform(shape, -2, 3, tf.int32),
        "up_to_count": tf.random.uniform(shape, 0, count, tf.int32),
        "wide_integers": tf.random.uniform(shape, tf.int64.min, tf.int64.max, tf.int64),
        "last_bits": tf.random.uniform(shape, 0, 1 << 30, tf.int32) % 4,
        "categorical": tf.random.categorical(tf.tile(LOGITS, [count, 1]), 1),
        "samples": tf.random.categorical(LOGITS, count, tf.int32),
        "shuffled": tf.random.shuffle(tf.range(count)) - tf.range(count),
        "bernoulli": tf.cast(tf.random.uniform(shape) >= 0.3, tf.int32),
        "dropout": tf.nn.dropout(tf.ones_like(x), 0.25),
    }


def draws_of_a_generator(generator, x):
    shape, count = tf.shape(x), tf.size(x)
    return {
        "normal": generator.normal(shape),
        "truncated": generator.truncated_normal(shape),
        "uniform": generator.uniform(shape),
        "integers": generator.uniform(shape, 0, 7, tf.int64),
        "categorical": tf.random.stateless_categorical(LOGITS, count, generator.make_seeds()[:, 0]),
        "seeded": tf.random.stateless_normal(shape, drawn_seed()),
        "shuffled": tf.random.experimental.stateless_shuffle(tf.range(count), drawn_seed()) - tf.range(count),
    }


def assert_draws_alike(function, session):
    x = np.zeros(MANY, np.float32)
    names = [output.name for output in session.get_outputs()]
    first, second = (dict(zip(names, session.run(None, {"x": x}), strict=True)) for _ in range(2))
    for name, want in function(x).items():
        got = first[name]
        assert (got.shape, got.dtype) == (want.shape, want.numpy().dtype), name
        assert distance(got, want) < 0.035, name
        assert (got != second[name]).mean() > 0.3, name
    return first


def test_each_kind_of_draw_has_tensorflows_distribution_and_differs_between_runs(tmp_path):
    function, session, types = exported(stateful_draws, tmp_path)
    got = assert_draws_alike(function, session)
    assert {"RandomNormal", "RandomNormalLike", "RandomUniformLike", "Multinomial"} <= set(types)
    assert np.abs(got["truncated"]).max() <= 6
    assert got["uniform_half"].max() < 1
    assert set(got["integers"]) == {-2, -1, 0, 1, 2}
    assert set(got["categorical"].flat) == {0, 1, 3}
    assert sorted(got["shuffled"] + np.arange(MANY)) == list(range(MANY))
    assert abs(np.corrcoef(got["normal"], got["normal_half"])[0, 1]) < 0.05


def test_a_generator_and_a_drawn_seed_become_random_nodes(tmp_path):
    generator = tf.random.Generator.from_seed(1)
    before = generator.state.numpy()
    function, session, types = exported(lambda x: draws_of_a_generator(generator, x), tmp_path)
    assert np.array_equal(generator.state, before)
    assert sum(kind.startswith(("Random", "Multinomial")) for kind in types) == 7
    assert "BitwiseXor" not in types
    assert_draws_alike(function, session)


def test_a_loop_draws_anew_in_each_turn_unless_its_seed_comes_from_outside(tmp_path):
    def code(x):
        seed = drawn_seed()
        anew = tf.map_fn(lambda each: each + tf.random.stateless_normal([], drawn_seed()), x)
        return anew, tf.map_fn(lambda each: each + tf.random.stateless_normal([], seed), x)

    session = exported(code, tmp_path)[1]
    (anew, alike), (_, later) = (session.run(None, {"x": np.zeros(9, np.float32)}) for _ in range(2))
    assert len(set(anew)) == 9
    assert len(set(alike)) == 1
    assert later[0] != alike[0]


def test_loops_that_are_built_alike_draw_different_numbers(tmp_path):
    def code(x):
        return [tf.map_fn(lambda each: each + tf.random.normal([2]), x, tf.float32) for _ in range(3)]

    results = exported(code, tmp_path)[1].run(None, {"x": np.zeros(2000, np.float32)})
    assert np.abs(np.corrcoef([each.ravel() for each in results]) - np.eye(3)).max() < 0.12


def test_ops_that_share_a_drawn_seed_still_give_the_same_numbers(tmp_path):
    def code(x):
        seed = drawn_seed()
        return tf.random.stateless_uniform(tf.shape(x), seed), 2 * tf.random.stateless_uniform(tf.shape(x), seed)

    session = exported(code, tmp_path)[1]
    (one, doubled), (later, _) = (session.run(None, {"x": np.zeros(9, np.float32)}) for _ in range(2))
    assert np.array_equal(2 * one, doubled)
    assert not np.array_equal(one, later)


def test_a_stateless_op_keeps_the_numbers_of_its_seed(tmp_path):
    def code(x, seed):
        shape, random = tf.shape(x), tf.random
        return [
            random.stateless_truncated_normal([5], [1, 2]),
            random.stateless_categorical(LOGITS, 6, [1, 2]),
            random.experimental.stateless_shuffle(tf.range(6), [1, 2]),
            random.stateless_normal(shape, [3, -4]),
            random.stateless_normal(shape, seed, dtype=tf.float64),
            random.stateless_uniform([], seed),
            random.stateless_uniform(shape, [3, 4], dtype=tf.float64),
            random.stateless_uniform(shape, [3, 4], dtype=tf.float16),
            random.stateless_uniform(shape, [3, 4], -5, 1000, tf.int32),
            random.stateless_uniform(shape, [3, 4], -5, 1 << 60, tf.int64),
            random.split(seed),
            tf.raw_ops.StatelessRandomNormal(shape=shape, seed=tf.cast(seed, tf.int32)),
        ]

    specs = tf.TensorSpec([None, 3], name="x"), tf.TensorSpec([2], tf.int64, "seed")
    function, session, types = exported(code, tmp_path, *specs)
    assert not [kind for kind in types if kind.startswith(("Random", "Multinomial"))]
    random = np.random.default_rng(0)
    for rows in (0, 1, 2, 37):
        feeds = {"x": np.zeros((rows, 3), np.float32), "seed": random.integers(-(2**63), 2**63, 2)}
        for got, want in zip(session.run(None, feeds), function(**feeds), strict=True):
            assert_close(got, want, 1e-5)


def test_a_categorical_sample_may_be_empty(tmp_path):
    def code(x):
        return [tf.random.categorical(LOGITS * 2, tf.size(x)), tf.random.categorical(tf.pad([x], [[0, 1], [0, 1]]), 0)]

    function, session, _ = exported(code, tmp_path)
    for x in np.zeros(0, np.float32), np.zeros(3, np.float32):
        assert [got.shape for got in session.run(None, {"x": x})] == [want.shape for want in function(x)]


def test_a_seeded_sample_that_onnx_cannot_repeat_is_refused(tmp_path):
    with pytest.raises(UnsupportedOpsError, match="StatelessMultinomial.*Draw without a seed"):
        exported(lambda x: tf.random.stateless_categorical(x[None], 2, [1, 2]), tmp_path)


@pytest.mark.parametrize(
    ("op_type", "wrong"),
    [
        ("RandomStandardNormal", lambda b, op, shape: HANDLERS["RandomUniform"](b, op, shape)),
        (
            "RandomStandardNormal",
            lambda b, op, shape: b.RandomNormalLike(b.full(b.cast(shape), 0, b.values["x:0"].elem), scale=2),
        ),
        ("Multinomial", lambda b, op, logits, count: b.Multinomial(b.Softmax(logits), sample_size=50)),
    ],
)
def test_verification_notices_a_draw_from_another_distribution(op_type, wrong, tmp_path, monkeypatch):
    monkeypatch.setitem(HANDLERS, op_type, wrong)
    with pytest.raises(VerificationError, match="first to differ"):
        exported(lambda x: tf.random.categorical([x + 5 * tf.random.normal(tf.shape(x))], 50), tmp_path)


def test_a_seed_that_keeps_nothing_of_its_draw_is_constant(tmp_path):
    generator = tf.random.Generator.from_seed(1)

    def code(x):
        seeds = [
            generator.make_seeds(2)[1],
            tf.concat([drawn_seed(), [1, 2]], 0)[2:],
            tf.cast(tf.cast(drawn_seed(), tf.bool), tf.int32),
        ]
        return x + tf.add_n([tf.random.stateless_uniform([3], seed) for seed in seeds])

    function, session, _ = exported(code, tmp_path, tf.TensorSpec([3], name="x"))
    x = np.zeros(3, np.float32)
    np.testing.assert_allclose(session.run(None, {"x": x})[0], function(x), rtol=1e-6)
