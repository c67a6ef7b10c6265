import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names import ExportError
from tb_onnx_names.checks.sample import Input, Limit, read_parts, read_rows, read_sample

X = np.arange(60, dtype=np.float32).reshape(20, 3)
IDS = np.arange(20, dtype=np.int32)
ONE = [Input("x", X.dtype, ("batch", 3))]
TWO = [*ONE, Input("ids", IDS.dtype, ("batch",))]
sliced = tf.data.Dataset.from_tensor_slices


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return X[5 * index : 5 * index + 5], IDS[5 * index : 5 * index + 5]


@pytest.mark.parametrize(
    "make",
    [
        lambda: sliced(X),
        lambda: sliced((X, IDS)).batch(6),
        lambda: sliced((X, IDS, IDS)),
        lambda: sliced(({"x": X, "other": IDS}, IDS)).batch(7),
        lambda: ((X[start : start + 4], None) for start in range(0, 20, 4)),
        Batches,
    ],
)
def test_a_dataset_gives_its_inputs_without_labels(make):
    np.testing.assert_array_equal(read_rows(make(), ONE)["x"], X, strict=True)


@pytest.mark.parametrize("structure", [(X, IDS), ((X, IDS), IDS), (X, IDS, X), ({"ids": IDS, "x": X}, X)])
def test_a_dataset_gives_several_inputs(structure):
    feeds = read_rows(sliced(structure).batch(8), TWO)
    np.testing.assert_array_equal(feeds["x"], X)
    np.testing.assert_array_equal(feeds["ids"], IDS)


def test_an_endless_dataset_is_read_up_to_the_limit():
    assert len(read_rows(sliced(X).repeat().batch(100), ONE)["x"]) == 2048
    assert len(read_sample(sliced(X).repeat(), ONE)["x"]) == 32


def test_rows_of_other_lengths_make_parts_of_their_own():
    dataset = tf.data.Dataset.range(5).map(lambda index: tf.ones([2, 3 + index % 2]))
    inputs = [Input("x", X.dtype, ("batch", "length"))]
    assert [part["x"].shape for part in read_parts(dataset, inputs)] == [(6, 3), (4, 4)]


def test_a_model_with_a_fixed_batch_takes_whole_batches():
    inputs = [Input("x", X.dtype, (4, 3))]
    np.testing.assert_array_equal(read_rows(X, inputs)["x"], X)
    np.testing.assert_array_equal(read_rows(sliced(X[:11]).batch(3), inputs)["x"], X[:8])
    np.testing.assert_array_equal(read_sample(X, inputs)["x"], X[:4])
    with pytest.raises(ExportError, match=r"'x' has shape \(7, 3\)"):
        read_rows(X[:7], inputs)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sliced(X).take(0), "has 0 rows"),
        (lambda: sliced(X[:, :2]).batch(4), r"'x' has shape \(4, 2\)"),
        (lambda: sliced({"image": X}), "no array for 'x'"),
        (lambda: sliced(X).map(lambda row: tf.debugging.check_numerics(1 / row, "spoiled")), "(?s)fails.*spoiled"),
    ],
)
def test_a_dataset_that_will_not_do_is_refused(make, message):
    with pytest.raises(ExportError, match=message):
        read_rows(make(), ONE)


@given(most=st.integers(1, 25), save=st.sampled_from([np.savez, np.savez_compressed]), order=st.sampled_from("CF"))
def test_a_large_file_gives_rows_that_are_spread_and_belong_together(most, save, order, tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "sample.npz"
    save(path, x=np.asarray(X, ">f8", order), ids=IDS, labels=np.array([{}], object))
    (feeds,) = read_parts(path, TWO, Limit(rows=most, values=10**6))
    assert len(set(feeds["ids"])) == min(most, 20)
    assert np.diff([*feeds["ids"], 20]).max() <= -(-20 // most)
    np.testing.assert_array_equal(feeds["x"], X[feeds["ids"]], strict=True)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.testing.assert_array_equal(read_sample(tmp_path / "x.npy", ONE)["x"], X)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-9])
    with pytest.raises(ExportError, match="Cannot read the sample"):
        read_sample(tmp_path / "x.npy", ONE)
