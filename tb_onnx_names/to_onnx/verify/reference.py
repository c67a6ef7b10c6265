"""Holds our reading of a model against its reference: the model as its own framework loads and runs it.

The file is checked against the Program. That cannot show a fault in making the Program, such as a weight that was
bound to the wrong layer. This check can.
"""

from contextlib import suppress
from dataclasses import replace

import tensorflow as tf

from tb_onnx_names.checks.sample import Feeds
from tb_onnx_names.mapping.schema import Verification
from tb_onnx_names.program import same_draws
from tb_onnx_names.program.draws import has_draws
from tb_onnx_names.program.program import Loaded, NoReference, Reference, walk
from tb_onnx_names.program.refusals import danger_of
from tb_onnx_names.to_onnx.verify.reference_check import ReferenceCheck, by_tensor, is_exported_whole
from tb_onnx_names.to_onnx.verify.verifier import HeadStart, Outcome


def head_start(loaded: Loaded) -> HeadStart | None:
    """Lets the reference work while the file is verified, where it can."""
    reference = loaded.reference
    if isinstance(reference, str) or not reference.begin or not is_exported_whole(reference.program, loaded.program):
        return None
    # Nothing could stop a loop that the inputs send on forever.
    if any(op.type == "While" or danger_of(op) for op in walk(reference.program.ops)):
        return None
    begin = reference.begin

    def start(feeds: Feeds) -> None:
        with suppress(tf.errors.OpError):  # The file takes values that the model's own type cannot hold.
            begin(by_tensor(loaded.program, feeds))

    return start


def held_against_reference(loaded: Loaded, outcome: Outcome) -> Verification:
    """The outcome's verification, with what the reference adds to it."""
    verification, reference = outcome.verification, loaded.reference
    try:
        if verification["status"] == "skipped":
            raise NoReference("Verification was skipped.")
        if verification["status"] == "failed":
            raise NoReference("The file already differs from our own reading of the model.")
        if loaded.source["untrained"]:
            raise NoReference("The weights are made up, so there is no trained model to compare with.")
        if isinstance(reference, str):
            raise NoReference(reference)
        description, difference = _compared(reference, loaded, outcome)
    except NoReference as reason:
        return verification | {"reference": None, "no_reference": str(reason)}
    verification = verification | {"reference": description}
    return verification | difference if difference else verification


def _compared(reference: Reference, loaded: Loaded, outcome: Outcome) -> tuple[str, Verification | None]:
    """What the model was held against, and what to say of the first difference."""
    check = ReferenceCheck(reference, loaded, outcome)
    if not has_draws(loaded.program.ops):
        difference = check.difference()
        return check.description, difference

    try:
        # The file was verified under other draws, so those outputs are of no use here.
        alike = ReferenceCheck(_with_same_draws(reference), loaded, replace(outcome, outputs={}))
        difference = alike.difference()
    except NoReference:
        difference = check.difference()
        return f"{check.description}, apart from what is random", difference
    if difference:
        with suppress(NoReference):
            difference = check.difference() or difference  # Layer by layer, it may find where that begins.
    return alike.description, difference


def _with_same_draws(reference: Reference) -> Reference:
    if not reference.with_same_draws:
        raise NoReference("The model cannot be given its random numbers.")
    return replace(
        reference,
        description=f"{reference.description}, with the same draws",
        program=same_draws.in_program(reference.program),
        outputs=reference.with_same_draws,
        inner=None,
        traced_outputs=None,
    )
