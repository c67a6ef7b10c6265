"""Seeded random forms of the ops whose lowerings do the most index arithmetic."""

import tempfile
from pathlib import Path

from hypothesis import example, given
from hypothesis import strategies as st

from tests.support.functions import Trial

AXES = "bnhd"
"""Of the input `heads`, whose first two are free."""


def check(expressions, **options):
    """Several expressions share an export, which costs more than they do."""
    with tempfile.TemporaryDirectory() as folder:
        Trial(", ".join(expressions)).check(Path(folder), **options)


def several(strategy):
    return st.lists(strategy, min_size=3, max_size=3)


@st.composite
def subscripts(draw):
    bound = st.sampled_from(["", "k", "-k", "-4 * k", "2**31 - 1"]) | st.integers(-10, 10).map(str)
    ranges = st.builds("{}:{}:{}".format, bound, bound, st.sampled_from(["", 1, 2, 3, -1, -2, -3]))
    entries = draw(st.lists(ranges | st.sampled_from(["0", "1", "-1", "-2", "k % 2", ":"]), max_size=4))
    for extra in draw(st.lists(st.just("None"), max_size=2)) + draw(st.sampled_from([[], ["..."]])):
        entries.insert(draw(st.integers(0, len(entries))), extra)
    return ", ".join(entries) or ":"


@given(several(subscripts()))
@example([":, -9::-1", "None, ..., 2**31 - 1:0:-1, None", "1, None, -k"])
def test_slices_are_pythons(subscripts):
    check(f"heads[{each}]" for each in subscripts)


@st.composite
def products(draw):
    def operand(name):
        letters = draw(st.permutations(AXES))[: draw(st.integers(1, 4))]
        kept = [letter for letter in AXES if letter in letters]
        if set(letters) <= set("hd") and name == "keys" and draw(st.booleans()):
            return letters, f"fixed(*{[{'h': 2, 'd': 4}[letter] for letter in letters]})"
        picked = ", ".join(":" if letter in letters else "0" for letter in AXES)
        return letters, f"tf.transpose({name}[{picked}], {[kept.index(letter) for letter in letters]})"

    (left, x), (right, y) = operand("heads"), operand("keys")
    result = draw(st.permutations(sorted({*left, *right})))[: draw(st.integers(0, 4))]
    return f"tf.einsum('{''.join(left)},{''.join(right)}->{''.join(result)}', {x}, {y})"


@given(several(products()))
@example(
    ["tf.einsum('...ij,...kj->...ik', heads, keys[:1])", "tf.einsum('bii->bi', square)", "tf.einsum('...d->...', x)"]
)
def test_einsum_matches(expressions):
    check(expressions)


@given(
    st.sampled_from(["heads", "heads[:, :1]", "heads[0]", "heads[0, 0]"]),
    st.sampled_from(["keys", "keys[:1]", "keys[0, 0]"]),
    st.booleans(),
)
def test_matmul_broadcasts_and_transposes(x, y, first):
    check([f"tf.matmul({x}, {y}, transpose_a={first}, transpose_b={not first})"])


@st.composite
def reductions(draw):
    axes = [axis - draw(st.sampled_from([0, 4])) for axis in draw(st.lists(st.integers(0, 3), unique=True))]
    x = f"tf.transpose(heads, {draw(st.permutations(range(4)))})"
    whole = [f"tf.cast({x} * 9, tf.{name})" for name in ("int32", "int64")]
    kind, x = draw(
        st.tuples(st.sampled_from(["sum", "mean", "max", "min"]), st.sampled_from([x, *whole]))
        | st.tuples(st.just("prod"), st.sampled_from([f"1 + {x} / 20", f"tf.cast({x} * 9, tf.int64) * 2 + 1"]))
        | st.tuples(st.sampled_from(["any", "all"]), st.just(f"{x} > 0"))
    )
    return f"tf.reduce_{kind}({x}, {axes}, {draw(st.booleans())})"


@given(several(reductions()))
def test_reductions_match(expressions):
    check(expressions, empty=not any("mean" in each for each in expressions))


@st.composite
def reshapes(draw):
    """A chain of them, with transposes between, which the passes merge."""
    x = "heads"
    for _ in range(draw(st.integers(1, 3))):
        factors = draw(st.permutations(["tf.shape(heads)[0]", "tf.shape(heads)[1]", "2", "2", "2", "1"]))
        cuts = sorted(draw(st.sets(st.integers(1, 5), max_size=4)))
        sizes = [" * ".join(factors[start:end]) for start, end in zip([0, *cuts], [*cuts, 6], strict=True)]
        if draw(st.booleans()):
            sizes[draw(st.integers(0, len(sizes) - 1))] = "-1"
        x = f"tf.reshape({x}, [{', '.join(sizes)}])"
        if draw(st.booleans()):
            x = f"tf.transpose({x}, {draw(st.permutations(range(len(sizes))))})"
    return x


@given(several(reshapes()))
def test_reshapes_match(expressions):
    check(expressions, empty=not any("-1" in each for each in expressions))
