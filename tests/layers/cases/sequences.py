"""Recurrent layers, attention, and the layers that pass masks on."""

import keras

from tests.support.sweep import Feed, Fresh, among, case

_STEPS = ("t", 4)
_PADDED = among([0, 0, 1, 2, 3, 4], ("t",), "int32")


def _masked(layer, ids):
    return layer(keras.layers.Embedding(5, 4, mask_zero=True, embeddings_initializer="he_normal")(ids))


def _recurrent(kind, states):
    yield case(kind, _STEPS, units=3)
    yield case(kind, (5, 4), units=3, return_sequences=True, return_state=True, go_backwards=True)
    yield case(kind, _STEPS, units=3, activation="relu", use_bias=False, dropout=0.5, recurrent_dropout=0.5)
    yield case(kind, (3, 4), units=3, unroll=True, return_sequences=True)
    yield case(kind, _STEPS, *[(3,)] * states, units=3).but(use=lambda layer, x, *s: layer(x, initial_state=list(s)))
    yield case(kind, _PADDED, units=3, return_sequences=True).but("masked", use=_masked)
    yield case("RNN", _STEPS, cell=Fresh(f"{kind}Cell", 3), return_sequences=True)
    yield case(f"{kind}Cell", (4,), *[(3,)] * states, units=3).but(use=lambda cell, x, *s: cell(x, list(s))[0])


def _attention(kind, **config):
    allowed = Feed(("t", "s"), "bool", lambda random, shape: random.random(shape) < 0.8)
    yield case(kind, _STEPS, **config).but("self", use=lambda layer, x: layer(x, x))
    yield case(kind, _STEPS, **config).but("causal", use=lambda layer, x: layer(x, x, use_causal_mask=True))
    yield case(kind, _STEPS, ("s", 4), ("s", 4), **config).but(
        "scores", use=lambda layer, *qvk: layer(*qvk, return_attention_scores=True)
    )
    yield case(kind, _STEPS, ("s", 4), allowed, **config).but(
        "mask", use=lambda layer, q, v, mask: layer(q, v, attention_mask=mask)
    )
    yield case(kind, _PADDED, **config).but("masked", use=lambda layer, ids: _masked(lambda x: layer(x, x), ids))


CASES = [
    *_recurrent("SimpleRNN", 1),
    *_recurrent("GRU", 1),
    *_recurrent("LSTM", 2),
    case("GRU", _STEPS, units=3, reset_after=False),
    case("LSTM", _STEPS, units=3, recurrent_activation="hard_sigmoid", activation="gelu"),
    case("RNN", _STEPS, cell=Fresh("StackedRNNCells", [Fresh("LSTMCell", 3), Fresh("GRUCell", 2)])).but("stacked"),
    *(
        case("Bidirectional", _STEPS, layer=Fresh("LSTM", 3, return_sequences=True), merge_mode=mode)
        for mode in ("concat", "sum", "mul", "ave", None)
    ),
    case("Bidirectional", _STEPS, layer=Fresh("GRU", 3, return_state=True)),
    case("Bidirectional", _PADDED, layer=Fresh("SimpleRNN", 3)).but("masked", use=_masked),
    case("ConvLSTM1D", ("t", 6, 2), filters=2, kernel_size=3, return_sequences=True),
    case("ConvLSTM1D", (3, 7, 2), filters=2, kernel_size=2, dilation_rate=2, go_backwards=True),
    case("ConvLSTM2D", ("t", 5, 6, 2), filters=2, kernel_size=3, padding="same", strides=2, return_state=True),
    case("ConvLSTM2D", (3, 2, 5, 6), filters=2, kernel_size=2, data_format="channels_first"),
    case("ConvLSTM3D", (3, 4, 4, 4, 2), filters=2, kernel_size=2),
    case("TimeDistributed", (3, 4), layer=Fresh("Dense", 2)),
    case("TimeDistributed", _STEPS, layer=Fresh("Dense", 2)),
    case("TimeDistributed", ("t", 5, 5, 2), layer=Fresh("Conv2D", 2, 3)),
    case("TimeDistributed", ("t", 3, 4), layer=Fresh("LSTM", 2)),
    *(
        case("TimeDistributed", shape, layer=Fresh("Lambda", lambda x: x - keras.ops.mean(x, axis=0) / 2))
        for shape in ((3, 4), _STEPS)
    ),
    case("TimeDistributed", _PADDED, layer=Fresh("Dense", 2)).but("masked", use=_masked),
    case("GlobalAveragePooling1D", _PADDED).but("masked", use=_masked),
    case("GlobalMaxPooling1D", _PADDED).but("masked", use=_masked),
    *_attention("MultiHeadAttention", num_heads=2, key_dim=3),
    *_attention("GroupQueryAttention", head_dim=3, num_query_heads=4, num_key_value_heads=2),
    case("MultiHeadAttention", (3, 4, 5), num_heads=2, key_dim=3, value_dim=2, attention_axes=(1, 2)).but(
        use=lambda layer, x: layer(x, x)
    ),
    case("MultiHeadAttention", (3, 4, 5), num_heads=2, key_dim=3, attention_axes=2, output_shape=(2, 3)).but(
        use=lambda layer, x: layer(x, x)
    ),
    case("Attention", _STEPS, ("s", 4)),
    case("Attention", _STEPS, ("s", 3), ("s", 4), use_scale=True, score_mode="concat"),
    case("Attention", _STEPS).but("causal", use=lambda layer, x: layer([x, x], use_causal_mask=True)),
    case("Attention", _PADDED).but("masked", use=lambda layer, ids: _masked(lambda x: layer([x, x]), ids)),
    case("AdditiveAttention", _STEPS, ("s", 4)),
    case("AdditiveAttention", _STEPS, ("s", 4), use_scale=False).but(
        use=lambda layer, *qv: layer(list(qv), return_attention_scores=True)
    ),
]
