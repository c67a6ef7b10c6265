"""What Keras 2's `save_weights` left beside a logged graph: an HDF5 file that lists the names of the variables."""

import numpy as np
import tensorflow as tf

from tb_onnx_names.errors import ExportError
from tb_onnx_names.runs.stored import Checkpoint
from tb_onnx_names.sources.keras.by_layer import listed_in
from tb_onnx_names.sources.keras.files import KerasFile
from tb_onnx_names.sources.lazy_weights import StoredArray
from tb_onnx_names.sources.tf_checkpoint import StoredTensor


class KerasWeights:
    is_keras = True

    def __init__(self, checkpoint: Checkpoint, roots: tuple[str, ...]) -> None:
        self.label = checkpoint.label
        self.averages: dict[str, list[str]] = {}
        if checkpoint.kind != "hdf5_weights":
            raise ExportError(
                f"'{self.label}' stores weights by their place in a Keras model, and the run logged only a graph of "
                "ops. Save the whole model as a .keras file, or call tb_onnx_names.log_model(model, logdir)."
            )
        self._arrays: dict[str, StoredArray | np.ndarray] = {}
        self.entries: dict[str, StoredTensor] = {}
        try:
            with KerasFile(checkpoint, roots) as file:
                (root,) = file.roots
                for layer in listed_in(root, "layer_names"):
                    group = root.group(layer)
                    for name in listed_in(group, "weight_names") if group else ():
                        key = f"{layer}/{name}"
                        array = self._arrays[key] = root.array(key)
                        dtype = tf.as_dtype(array.dtype)
                        self.entries[key] = StoredTensor(key, name.removesuffix(":0"), dtype, array.shape)
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise ExportError(f"'{self.label}' is damaged or incomplete. Choose another with --weights.") from error

    def read(self, key: str) -> np.ndarray:
        return np.asarray(self._arrays[key])
