"""Why a run cannot be exported as it is, each with its remedy."""

from collections.abc import Sequence

from tb_onnx_names.errors import ChoiceError, ExportError, listed
from tb_onnx_names.runs import files
from tb_onnx_names.runs.candidates import Candidate
from tb_onnx_names.runs.graph_candidates import Graph
from tb_onnx_names.runs.stored import Stamp

_LOG_THE_MODEL = (
    "call `tb_onnx_names.log_model(model, logdir, step=step)` after training, or give `fit()` "
    "`callbacks=[tb_onnx_names.Callback(logdir)]`"
)


class NoGraph(ExportError):
    """The run holds no graph to put weights into."""


class NoWeights(ExportError):
    """The run holds a graph, and no weights for it."""


class Foreign(ExportError):
    """The run's graph is not TensorFlow's."""


def no_graph(run: str, weights: Sequence[Candidate]) -> ExportError:
    cause = f"'{run}' holds no graph and no whole model"
    if weights:
        cause += f", only the weights {_labels(weights, 3)}"
    return NoGraph(
        f"{cause}. Keras logs no graph for a subclassed model, or with `write_graph=False`. "
        f"To make the run exportable, {_LOG_THE_MODEL}."
    )


def weights_outside_a_run(source: str) -> ExportError:
    return NoGraph(
        f"'{source}' holds only weights, and no graph to put them into. Export the run or the model that they belong "
        f"to, and name them with --weights. If there is none, {_LOG_THE_MODEL}."
    )


def no_graph_for(weights: Candidate, whole: Sequence[Candidate]) -> ExportError:
    return NoGraph(
        f"'{weights.label}' holds only weights. {_labels(whole, 3)} cannot take them in place of its own. "
        f"Load them into your model, and save the whole model. Or {_LOG_THE_MODEL}."
    )


def no_weights(run: str, others: Sequence[Candidate], outside: Sequence[str]) -> ExportError:
    """`others` are the checkpoints that were passed over, and `outside` the links that were not followed."""
    sentences = [f"'{run}' has a graph but no weights of its own."]
    if unlike := [each for each in others if each.certain and each.contents.architecture]:
        sentences.append(f"The layers of {_labels(unlike, 3)} are not those that the run logged.")
    if uncertain := [each for each in others if not each.certain]:
        sentences.append(f"{_labels(uncertain, 3)} may belong to another run.")
    if unlike or uncertain:
        sentences.append("To export such a checkpoint anyway, choose it with --weights.")
    if outside:
        sentences.append(f"The link {listed(outside, 3)} leads outside the folders given, and was not followed.")
    sentences += [
        "For weights kept elsewhere, give --weights, or start TensorBoard with --onnx_names_model_dir.",
        f"If none were kept, save them into the run's folder with `ModelCheckpoint` or `Saver`. Or {_LOG_THE_MODEL}.",
        "To review the names without weights, pass --untrained.",
    ]
    return NoWeights(" ".join(sentences))


def foreign(run: str, framework: str) -> ExportError:
    remedy = {"PyTorch": "Export it with `torch.onnx.export`.", "ONNX": "Use the ONNX file that it was logged from."}
    return Foreign(
        f"'{run}' holds a graph from {framework}, not from TensorFlow. "
        + remedy.get(framework, "Export it with that framework's own tools.")
    )


def several_checkpoints(run: str, finalists: Sequence[Candidate]) -> ChoiceError:
    names = [name for each in finalists if each.is_logged for name in each.contents.signatures]
    if len(set(names)) == len(finalists):
        return ChoiceError(
            f"'{run}' holds the models {listed(names)}. Choose one with --signature.", "signature", names
        )
    return ChoiceError(
        f"It is unclear which checkpoint of '{run}' you want. Names and file times do not decide between "
        f"{_labels(finalists)}. Choose one with --weights.",
        "weights",
        [each.label for each in finalists],
    )


def several_graphs(run: str, names: Sequence[str], unknown: str | None) -> ChoiceError:
    holds = f"has no graph or signature '{unknown}'. It holds" if unknown else "holds"
    return ChoiceError(f"'{run}' {holds} the graphs {listed(names)}. Choose one with --signature.", "signature", names)


def older_weights(weights: Candidate, versions: Sequence[Graph]) -> ChoiceError:
    earlier, later = sorted(versions, key=lambda each: each.logged_at)
    return ChoiceError(
        f"'{weights.label}' seems older than the run's last graph, '{later.name}', which a later training logged. "
        f"These weights may belong to the earlier graph, '{earlier.name}'. Choose a graph with --signature.",
        "signature",
        [each.name for each in versions],
    )


def older_model(whole: Candidate) -> ChoiceError:
    return ChoiceError(
        f"'{whole.label}' is not the model that was trained last. A later training logged another graph into this "
        "folder. To export the older model anyway, choose it with --weights.",
        "weights",
        [whole.label],
    )


def damaged(checkpoint: Candidate, complete: Candidate | None) -> ExportError:
    if checkpoint.is_outside:
        remedy = "Name the file itself with --weights, or give TensorBoard its folder with --onnx_names_model_dir."
    elif checkpoint.named_kind == "orbax":
        remedy = f"Load it into your model, and save that as a .keras file. Or {_LOG_THE_MODEL}."
    elif checkpoint.named_kind == "old_tf_checkpoint":
        remedy = "Restore it with `tf.compat.v1.train.Saver`, and save it again."
    else:
        remedy = "If it is still being written, wait and export again. Otherwise save or copy it again."
    if complete:
        remedy += f" '{complete.label}' is complete. To export that instead, choose it with --weights."
    return ExportError(f"The checkpoint '{checkpoint.label}' cannot be used: {checkpoint.contents.damage}. {remedy}")


def state_file_encoding(state_file: Stamp) -> ExportError:
    return ExportError(
        f"The file 'checkpoint' in '{files.name(files.parent(state_file.path))}' is not UTF-8 text, so it cannot tell "
        "which checkpoint is the newest. Save it as UTF-8, or choose a checkpoint with --weights."
    )


def _labels(checkpoints: Sequence[Candidate], most: int = 12) -> str:
    return listed((checkpoint.label for checkpoint in checkpoints), most)
