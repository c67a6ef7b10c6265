"""Fuzzes all that reads a mapping or an ONNX file's names: `python -m fuzz.mapping_files [CASES] [SEED]`.

Anything but an ExportError is a finding.
"""

import io
import json
import random
import sys
import tempfile
from pathlib import Path

from fuzz._values import spoil_bytes, spoil_json
from tb_onnx_names import ExportError, export
from tb_onnx_names.cli import terminal
from tb_onnx_names.mapping import files, onnx_file
from tb_onnx_names.mapping.review import review
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.mapping.summary import summary
from tb_onnx_names.mapping.table import to_csv
from tb_onnx_names.mapping.tree import tree


def use(mapping: ModelMapping) -> None:
    screen = io.TextIOWrapper(io.BytesIO(), "utf-8")
    terminal.show([*summary(mapping), *tree(mapping, with_ops=True)], screen)
    json.dumps(review(mapping))
    to_csv(mapping)
    assert files.loads(files.dumps(mapping), "again") == mapping


def main(cases: int = 50_000, seed: int = 0) -> None:
    import keras

    layers = [keras.Input((2, 2, 1)), keras.layers.Conv2D(1, 1), keras.layers.BatchNormalization()]
    rng, read = random.Random(seed), 0
    with tempfile.TemporaryDirectory() as folder:
        result = export(keras.Sequential([*layers, keras.layers.Dropout(0.5)]), Path(folder, "model.onnx"))
        model = result.path.read_bytes()
        for case in range(cases):
            try:
                if case % 4 == 0:
                    result.path.write_bytes(spoil_bytes(model, rng))
                    mapping = onnx_file.describe(result.path)
                elif case % 4 == 1:
                    mapping = files.loads(spoil_bytes(files.dumps(result.mapping), rng), "spoiled")
                else:
                    mapping = files.loads(json.dumps(spoil_json(result.mapping, rng)).encode(), "spoiled")
            except ExportError:
                continue
            use(mapping)
            read += 1
    print(f"{cases:,} files: {read:,} were read and shown, and the rest refused.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
