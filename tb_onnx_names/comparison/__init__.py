"""Holds an ONNX file that was made elsewhere against a model. Its names are no evidence, so values are used.

`api.compare` reads from top to bottom as these steps:

1. `subject` reads the file and runs it. `inputs` and `input_search` pair its inputs with the model's, and
   `feeding` makes values for them.
2. `matching` finds the *pairs*: a tensor of the model, and the tensor of the file that stands for it. It looks values
   up in an `index`. Where the file goes wrong, `bridging` finds the way past the fault. `outputs` pairs the outputs.
3. `placement` gives the nodes between two pairs to the ops between the same two.
4. `measuring` runs both sides from the inputs, `verdict` judges that, and `causes` says what is wrong.
5. `describe` makes the mapping, and `naming` the named copy.

A *step* is the way from one pair to the next. TensorFlow starts it from the file's own values, so its error is the
error that the step adds, whatever went wrong before it.
"""

from tb_onnx_names.comparison.api import CompareResult, compare
from tb_onnx_names.comparison.checkpoints import checkpoints_of

__all__ = ["CompareResult", "checkpoints_of", "compare"]
