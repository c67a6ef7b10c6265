"""A run that trains on while a test looks at it. Each checkpoint has other weights, so a file tells which it holds."""

from collections import defaultdict

import keras
import numpy as np
import onnxruntime

from tests.browser.sample_runs import log
from tests.support.networks import chain, normal

X = normal(2, 4)


class Training:
    def __init__(self, folder, x=X, width=3):
        self.folder, self.run, self.x = folder, f"{folder.name}/train", x
        self.model = chain(x.shape[1:], keras.layers.Dense(width, name="hidden"), keras.layers.Dense(2, name="score"))
        self.outputs = defaultdict(list)
        """What Keras computed with each version of a checkpoint, the oldest first."""
        log(self.model, folder, files=())

    def step(self):
        self.model.set_weights([weight + 0.125 for weight in self.model.get_weights()])

    def save(self, name):
        self.step()
        self.model.save(self.folder / name)
        self.outputs[name].append(self.model(self.x).numpy())

    def found_in(self, file):
        """The checkpoint whose weights an ONNX file has, and which version of it."""
        return self.giving(output_of(file))

    def giving(self, output, rtol=1e-4):
        """The checkpoint that gives an output, and which version of it."""
        (found,) = (
            (name, version)
            for name, versions in self.outputs.items()
            for version, expected in enumerate(versions)
            if np.linalg.norm(output - expected) <= rtol * np.linalg.norm(expected)
        )
        return found


def output_of(file):
    return onnxruntime.InferenceSession(file).run(None, {"x": X})[0]
