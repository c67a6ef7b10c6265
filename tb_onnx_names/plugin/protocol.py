"""All that crosses between the tab's routes and its page.

`python -m scripts.write_protocol` writes the same types for the page, into frontend/src/protocol.ts.
"""

from typing import Literal

from msgspec import Struct

from tb_onnx_names.mapping.review import Finding
from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.options import DEFAULT_OPSET

Kind = Literal["export", "preview"]
JobState = Literal["queued", "running", "done", "failed", "cancelled"]
RunState = Literal["ready", "no_weights", "no_graph", "not_tensorflow", "imported", "unreadable"]
"""docs/tab.md says what each one allows."""


class ExportRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """With its versions, this is an export as a value: it stands for the same files whenever it is sent.

    With `compared`, it is a comparison, whose model is that file with the run's names.
    Any other key is refused, so a request can neither name a path nor grant trust.
    """

    run: str
    checkpoint: str | None = None
    """An id. None takes the run's newest."""
    version: str | None = None
    """`RunDetails.version`. None takes the files as they are now."""
    compared: str | None = None
    """The id of an ONNX file, to hold against the run in place of an export."""
    sample: str | None = None
    """The id of an `.npz` file."""
    side_version: str = ""
    """`RunDetails.side_version`. It counts only beside a `version`."""
    signature: str | None = None
    untrained: bool = False
    averaged: bool | None = None
    declared: list[str] = []
    """Inputs that the model does not describe, each as `NAME=DIMS[:DTYPE]`."""
    shapes: dict[str, str] = {}
    """Dimensions as the user typed them, by the input's name before `rename`."""
    dtypes: dict[str, str] = {}
    """Other types for inputs, by the same names."""
    channels_first: list[str] = []
    """Inputs and outputs, by the same names."""
    inputs: list[str] = []
    outputs: list[str] = []
    rename: dict[str, str] = {}
    metadata: dict[str, str] = {}
    extensions: bool = False
    precision: Literal["float16", "int8"] | None = None
    max_error: str = ""
    """As the user typed it: `0.01` or `1%`. Empty for the default."""
    keep_float: list[str] = []
    profile: bool = False
    opset: int = DEFAULT_OPSET
    optimize: bool = True
    verify: bool = True


class CancelRequest(Struct, forbid_unknown_fields=True):
    job: str


class Download(Struct):
    file: str
    """`model`, `mapping` or `csv`."""
    url: str
    name: str
    """The name that it is saved under."""
    bytes: int | None
    """None where it is made on request."""


class Choice(Struct):
    """A setting that only the user can decide, and that the page offers as a list."""

    option: Literal["signature", "averaged"]
    candidates: list[str | bool]
    """The likeliest first."""


class Count(Struct, frozen=True):
    done: int
    total: int
    """The most steps that it may take."""


class JobStatus(Struct):
    id: str
    """A secret of the page that asked for the job, so no other can cancel it."""
    request: ExportRequest
    """What was asked for, with the checkpoint and its version filled in."""
    checkpoint: str | None
    """The label of the checkpoint that it reads."""
    revision: int = 0
    """Grows with every change."""
    state: JobState = "queued"
    stage: str | None = None
    """While it runs: `start` until the worker has imported TensorFlow, and then the stages of an export."""
    step: Count | None = None
    """How far a long stage is."""
    position: int | None = None
    """While it is queued: how many jobs go before it, the running one included."""
    seconds: float | None = None
    """From the request to the end."""
    error: str | None = None
    choice: Choice | None = None
    """Set where that is why it failed."""
    warning: str | None = None
    review: str | None = None
    """The URL of its `Review`: always when done, and for a failure that knows where it lies."""
    cached: bool = False
    downloads: list[Download] = []


class Held(Struct):
    job: JobStatus | None
    """Done, if the cache holds the export."""


class RunSummary(Struct):
    id: str
    """Opaque, and the same after TensorBoard restarts, so a link may hold it."""
    name: str
    state: RunState


class RunList(Struct):
    runs: list[RunSummary]
    opsets: list[int]
    default_opset: int
    max_errors: dict[str, float]
    """The default of each precision."""


class CheckpointEntry(Struct):
    id: str
    label: str
    problem: str | None
    """Why it is damaged, or may not be this run's."""


class FileEntry(Struct):
    id: str
    label: str


class RunDetails(RunSummary):
    """A run as it is now, for the checkpoint, the signature and the other files that were asked for."""

    remedy: str | None
    """What is missing, and how to add it."""
    checkpoints: list[CheckpointEntry]
    newest: str | None
    """The id of the newest checkpoint, or of the likeliest where that is in doubt."""
    doubt: str | None
    """Why it is in doubt, such as `best.keras` beside `last.keras`."""
    checkpoint: str | None
    """The id that was asked for, even if it is gone, or else the newest."""
    note: str | None
    """Why that checkpoint may not be of the graph that was logged last."""
    signatures: list[str]
    """Those that are known without TensorFlow. A preview may add more."""
    signature: str | None
    version: str
    """Changes when the files of that graph or checkpoint do, or the code that TensorBoard may run."""
    onnx_files: list[FileEntry]
    samples: list[FileEntry]
    side_version: str
    """Changes when the ONNX file or the sample that was asked for does. Empty where neither was."""
    downloads: list[Download] = []
    """The mapping of an imported run."""


class Review(Struct):
    mapping: ModelMapping
    findings: list[Finding]


class Dims(Struct):
    """A typed shape, as an export reads it."""

    dims: list[int | str | None]


class MaxError(Struct):
    """A typed limit, as an export reads it."""

    max_error: float | None


class Command(Struct):
    command: str


class Refusal(Struct):
    """What any route may answer in place of its own type."""

    error: str
