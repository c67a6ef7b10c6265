"""Fuzzes the reading of steps from checkpoint names: `python -m fuzz.checkpoint_names [CASES] [SEED]`."""

import random
import sys

from tb_onnx_names.runs import steps

PIECES = ["epoch", "step", "loss", "ckpt", "fold", "nan", "inf", "e", "h5", "20250130", "٣", "²", "é", "\udcff"]
PIECES += [*"-_./=: ", "0", "00", "1", "9", "10", "0.35", "1e-05", "9" * 200]
STEMS = ["", "model", "weights", "cp", "best_model", "resnet50", "run 2/unet", "fold3/net", "été"]
EPOCHS = ["{e}", "{e:02d}", "{e:05d}", "epoch{e}", "epoch_{e:03d}", "epoch={e}", "ep{e:03d}", "step-{e}"]
LOSSES = ["{l:.2f}", "{l:.4f}", "loss{l:.3f}", "val_loss={l:.2f}", "acc_{l:.0f}", "{l:.2e}", "val_loss_{l}"]


def any_name_is_read(rng: random.Random) -> None:
    names = [steps.parse("".join(rng.choices(PIECES, k=rng.randrange(12)))) for _ in range(2)]
    if names[0].pattern == names[1].pattern:
        steps.order(names)


def a_format_string_never_gives_the_wrong_newest(rng: random.Random) -> bool:
    """Returns whether the names were ordered. Leaving it to the times or the user is allowed. A wrong order is not."""
    parts = [rng.choice(EPOCHS), *rng.sample(LOSSES, rng.randrange(3))]
    rng.shuffle(parts)
    template = rng.choice("-_. ").join(filter(None, [rng.choice(STEMS), *parts])) + rng.choice([".keras", ".h5", ""])
    epochs, scale = rng.sample(range(120), 4), rng.choice([1, 1, 10, 1000])
    labels = [template.format(e=epoch, l=rng.random() * scale) for epoch in epochs]
    names = [steps.parse(label) for label in labels]
    keys = steps.order(names) if len({name.pattern for name in names}) == 1 else None
    if keys is None or keys.count(max(keys)) > 1 or not steps.is_plain_count(names):
        return False
    assert keys.index(max(keys)) == epochs.index(max(epochs)), labels
    return True


def main(cases: int = 200_000, seed: int = 0) -> None:
    rng, ordered = random.Random(seed), 0
    for _ in range(cases):
        any_name_is_read(rng)
        ordered += a_format_string_never_gives_the_wrong_newest(rng)
    print(f"{cases:,} random names and {cases:,} series: none misread, and {ordered:,} series ordered unaided")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
