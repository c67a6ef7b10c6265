"""What a run holds, and which graph and weights an export takes from it. Local folders need no TensorFlow.

The command and the API call `select`, and the tab calls `describe`. Both take these steps:

1. `lookup` and `given` work out what the user's paths point at.
2. `inventory` gathers the graphs (`events`, `graph_candidates`) and the checkpoints (`experiment`, `candidates`).
3. `fitting` tells which checkpoints can serve, by what is in them (`contents`). Of those, `choice` tells which may be
   the newest, by their names (`steps`), their times, and the run's `trainings`.
4. `pairing` joins one graph to one checkpoint, which `history` holds against its time, or raises one of the `refusals`.
5. `snapshot` holds the checkpoint still for the export, which gets a `Stored`.

The search of step 2 also finds the `side_files`, which only the tab offers.
All reading goes through `files`, and for URLs on through `remote`.
"""

from tb_onnx_names.runs.failures import Unreachable
from tb_onnx_names.runs.lookup import describe, select
from tb_onnx_names.runs.remote import one_look
from tb_onnx_names.runs.run import CheckpointInfo, Run
from tb_onnx_names.runs.side_files import SideFile
from tb_onnx_names.runs.snapshot import at_hand, local_onnx_file, unchanged
from tb_onnx_names.runs.stored import Stored

__all__ = [
    "CheckpointInfo",
    "Run",
    "SideFile",
    "Stored",
    "Unreachable",
    "at_hand",
    "describe",
    "local_onnx_file",
    "one_look",
    "select",
    "unchanged",
]
