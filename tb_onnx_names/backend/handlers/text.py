"""Ops on strings and tokens."""

import itertools
from typing import Any

import numpy as np
import tensorflow as tf

from tb_onnx_names.backend.handlers.common import elementwise, vector
from tb_onnx_names.backend.node import HandlerNode
from tb_onnx_names.backend.registry import handles
from tb_onnx_names.backend.values import ImportedValue


def positions_in(keys: Any, x: tf.Tensor) -> tf.Tensor:
    """Where each element of `x` is among distinct keys, or their count where it is not.

    Unique numbers its input in order of first occurrence, so no table is needed, and the graph has no state to set up.
    """
    numbers = tf.unique(tf.concat([tf.constant(keys, x.dtype, [len(keys)]), tf.reshape(x, [-1])], 0), tf.int64).idx
    positions = tf.reshape(tf.minimum(numbers[len(keys) :], len(keys)), tf.shape(x))
    positions.set_shape(x.shape)
    return positions


@handles("StringConcat", kind="pure")
def string_concat(node: HandlerNode) -> ImportedValue:
    return elementwise(tf.add, node.values())


@handles("RegexFullMatch")
def regex_full_match(node: HandlerNode) -> tf.Tensor:
    return tf.strings.regex_full_match(node.tensor(0), node.attrs["pattern"])


@handles("StringSplit")
def string_split(node: HandlerNode) -> list[tf.Tensor]:
    x, delimiter = node.value(0), node.attrs.get("delimiter", "")
    flat = tf.reshape(x.tensor(), [-1])
    most = node.attrs.get("maxsplit", -1)
    if most == 0:
        parts = tf.RaggedTensor.from_tensor((flat if delimiter else tf.strings.strip(flat))[:, None])
    else:
        parts = tf.strings.split(flat if delimiter else tf.strings.strip(flat), delimiter, most)
    # An empty string has no parts, and whitespace sets off no empty ones.
    sources = parts.with_values(tf.gather(flat, parts.value_rowids())) if delimiter else parts
    parts = tf.ragged.boolean_mask(parts, tf.not_equal(sources, ""))
    table, shape = parts.to_tensor(), vector(x.sizes())
    table = tf.reshape(table, vector([*x.sizes(), tf.shape(table, tf.int64)[1]]))
    return [table, tf.reshape(parts.row_lengths(), shape)]


@handles("StringNormalizer")
def string_normalizer(node: HandlerNode) -> tf.Tensor:
    x = node.value(0)
    words = tf.reshape(x.tensor(), [-1])
    exact = node.attrs["is_case_sensitive"]
    stopwords = [word if exact else word.decode().lower() for word in node.attrs.get("stopwords", [])]
    if stop := list(dict.fromkeys(stopwords)):
        places = positions_in(stop, words if exact else tf.strings.lower(words, "utf-8"))
        words = tf.boolean_mask(words, tf.equal(places, len(stop)))
        words = tf.concat([words, [""]], 0)[: tf.maximum(tf.size(words), 1)]
    changes = {"NONE": None, "LOWER": tf.strings.lower, "UPPER": tf.strings.upper}
    if change := node.choice("case_change_action", changes):
        words = change(words, "utf-8")
    return words if x.rank == 1 else words[None]


@handles("TfIdfVectorizer")
def count_ngrams(node: HandlerNode) -> tf.Tensor:
    x, attrs = node.value(0), node.attrs
    rows = x.tensor() if x.rank == 2 else x.tensor()[None]
    rows = rows if rows.dtype == tf.string else tf.as_string(rows)
    pool = attrs.get("pool_strings") or [str(token).encode() for token in attrs["pool_int64s"]]
    tokens = {token: number for number, token in enumerate(dict.fromkeys(pool))}
    # An n-gram is known by the numbers of its tokens, each followed by a space.
    words = tf.as_string(positions_in(list(tokens), rows)) + " "
    columns, width = iter(attrs["ngram_indexes"]), max(attrs["ngram_indexes"]) + 1
    grams: dict[str, int] = {}
    found = [words[:, :0]]
    for length, (start, end) in enumerate(itertools.pairwise([*attrs["ngram_counts"], len(pool)]), 1):
        for at in range(start, end, length):
            grams["".join(f"{tokens[token]} " for token in pool[at : at + length])] = next(columns)
        if attrs["min_gram_length"] <= length <= attrs["max_gram_length"]:
            for gap in range(1, 2 if length == 1 else attrs["max_skip_count"] + 2):
                count = tf.maximum(tf.shape(words)[1] - gap * (length - 1), 0)
                found.append(tf.strings.join([words[:, gap * at :][:, :count] for at in range(length)]))
    hits = tf.gather(np.array([*grams.values(), width], np.int32), positions_in(list(grams), tf.concat(found, 1)))
    counts = tf.raw_ops.DenseBincount(input=hits, size=width + 1, weights=tf.zeros([0]))[:, :width]
    counts.set_shape([rows.shape[0], width])
    if attrs["mode"] != "TF":
        weights = np.ones(width, np.float32)
        weights[: len(attrs.get("weights", []))] = attrs.get("weights", [])
        counts = node.choice("mode", {"IDF": tf.minimum(counts, 1), "TFIDF": counts}) * weights
    return counts if x.rank == 2 else counts[0]
