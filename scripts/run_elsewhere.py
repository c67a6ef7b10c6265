"""Runs one exported file in one runtime, and prints whether it gives the stored results. See `check_runtimes.py`.

It needs only NumPy and that runtime: `python run_elsewhere.py onnxruntime|openvino|cv2 MODEL.onnx TRIAL.npz`.
"""

import importlib
import sys

import numpy as np


def outputs(name: str, path: str, feeds: dict[str, np.ndarray]) -> np.ndarray:
    runtime = importlib.import_module(name)
    if name == "onnxruntime":
        return runtime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feeds)[0]
    if name == "openvino":
        return runtime.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(feeds)[0]
    net = runtime.dnn.readNetFromONNX(path)
    for port, array in feeds.items():
        net.setInput(array, port)
    return net.forward()


if __name__ == "__main__":
    runtime_name, model, trial = sys.argv[1:]
    stored = dict(np.load(trial))
    want = stored.pop("expected")
    got = outputs(runtime_name, model, stored).reshape(want.shape)
    print("yes" if np.abs(got - want).max() <= 1e-3 * np.abs(want).max() else "**wrong**")
