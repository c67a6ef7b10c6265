import pickle

import pytest

from tb_onnx_names.errors import ChoiceError, UncheckableError, VerificationError


@pytest.mark.parametrize(
    "error",
    [ChoiceError("Choose.", "weights", ["a", "b"]), UncheckableError("No."), VerificationError("Differs.", {"a": 1})],
    ids=lambda error: type(error).__name__,
)
def test_a_refusal_reaches_the_parent_of_a_worker_process_whole(error):
    received = pickle.loads(pickle.dumps(error))
    assert (type(received), str(received), vars(received)) == (type(error), str(error), vars(error))
