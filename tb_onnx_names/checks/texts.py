"""Seeded texts that show whether a model's standardization, splitting and hashing came out right."""

from collections.abc import Sequence

import numpy as np

_PUNCTUATION = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~¿…"
_GAPS = [" ", " ", " ", "  ", "\t", "\n", "\r\n", "\v", "\f", "\xa0", "\u3000", ", ", "-"]
_STRANGERS = ["unheard-of", "Été", "STRAßE", "ΟΔΟΣ", "犬と猫", "🙂", "42", "3.5", "it's", "<br />"]
_WORD_COUNTS = [16, 5, 1, 3, 0, 1, 8, 2, 1, 30, 1, 4, 1]
"""Of the texts in turn. The first come first because a batch may have no more. A hash has a formula for each length."""


def sentences(random: np.random.Generator, count: int, vocabulary: Sequence[str]) -> list[str]:
    """Mostly of known words, in any case, with punctuation, odd white space and a few unknown words."""
    words = list(vocabulary) or _STRANGERS
    texts = []
    for index in range(count):
        size = _WORD_COUNTS[index % len(_WORD_COUNTS)]
        if size == 1:  # As a category would be given.
            texts.append(_any_of(random, words))
        else:
            gaps = [_any_of(random, ["", *_GAPS]), *(_any_of(random, _GAPS) for _ in range(size - 1))]
            texts.append("".join(gap + _word(random, words) for gap in gaps[:size]))
    return texts


def _word(random: np.random.Generator, words: Sequence[str]) -> str:
    word = _any_of(random, _STRANGERS if random.random() < 0.2 else words)
    word = _any_of(random, [word, word, word.upper(), word.title()])
    if random.random() < 0.3:
        mark = _any_of(random, _PUNCTUATION)
        word = _any_of(random, [word + mark, mark + word, word[:1] + mark + word[1:]])
    return word


def _any_of(random: np.random.Generator, choices: Sequence[str]) -> str:
    return choices[int(random.integers(len(choices)))]
