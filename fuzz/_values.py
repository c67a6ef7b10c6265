"""Ways to spoil JSON and bytes."""

import copy
import random
from typing import Any

TEXTS = ["", " ", "/", "//", "a/", "/a", "a//b", "..", "a:b", "x:0", "_1", "=1", "-", "\0", "\x1b[2J", "\udcff", "层"]
TEXTS += ["x", "score", "hidden", "batch", "dense_1", "a/" * 3000, "9" * 5000, "²"]
VALUES = [None, True, 0, -1, 13, 2**31, 2**70, 10**400, 1.5, float("nan"), [], {}, [[]], [None], {"x": [1, 3]}, *TEXTS]


def spoil_json(value: Any, rng: random.Random) -> Any:
    """Replaces, removes or repeats a few parts of a value. A replacement often keeps the type, to pass the parser."""
    root = [copy.deepcopy(value)]
    for _ in range(rng.randint(1, 3)):
        holder, key = root, 0
        while isinstance(holder[key], dict | list) and holder[key] and (holder is root or rng.random() < 0.9):
            holder = holder[key]
            key = rng.choice(list(holder)) if isinstance(holder, dict) else rng.randrange(len(holder))
        way = rng.random()
        if way < 0.15:
            del holder[key]
        elif way < 0.25 and isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        else:
            alike = [each for each in VALUES if type(each) is type(holder[key])]
            holder[key] = copy.deepcopy(rng.choice(alike if alike and way < 0.8 else VALUES))
        if not root or not root[0]:
            return {}
    return root[0]


def spoil_bytes(data: bytes, rng: random.Random) -> bytes:
    spoiled = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(spoiled) + 1)
        spoiled[at : at + rng.choice([0, 1, 1, 1, 8])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
    return bytes(spoiled)
