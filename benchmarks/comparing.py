"""Comparisons with Keras's own exports: what is matched, whether seeded faults are found, and what it costs."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks import faults
from benchmarks.harness import fresh, peak_bytes, saved, table

NETWORKS = ("ResNet-50", "EfficientNetB0", "transformer", "LSTM-GRU")
FAULTS = {"ResNet-50": 12, "EfficientNetB0": 12, "transformer": 16, "LSTM-GRU": 10}


def keras_export(folder: Path, name: str) -> Path:
    """Made on first use, since it takes up to half a minute."""
    path = folder / f"{name}-keras.onnx"
    if not path.exists():
        fresh(_export_with_keras, saved(folder, name), path)
    return path


def _export_with_keras(source: Path, path: Path) -> None:
    import keras

    model = keras.saving.load_model(source)
    model(_example(model))
    model.export(path, format="onnx", verbose=False)


def _example(model) -> np.ndarray:
    shape, random = (1, *model.inputs[0].shape[1:]), np.random.default_rng(7)
    is_text = model.inputs[0].dtype == "int32"
    return random.integers(1000, size=shape, dtype=np.int32) if is_text else random.normal(size=shape).astype("float32")


def _tensors(model: onnx.ModelProto, x: np.ndarray, names: list[str] | None = None) -> dict[str, np.ndarray]:
    """Every tensor of the main graph, or the named ones. Further inputs are those that Keras leaves unread."""
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    names = names or [name for node in model.graph.node for name in node.output if name]
    tapped.graph.ClearField("output")
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tapped.SerializeToString(), options)
    first, *unread = session.get_inputs()
    feeds = {first.name: x} | {each.name: np.zeros(each.shape, np.float32) for each in unread}
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feeds), strict=True))


def _is_same(got: np.ndarray, want: np.ndarray) -> bool:
    return got.shape == want.shape and bool(np.abs(got - want).max() <= 2e-4 * np.abs(want).max())


def _clean_row(folder: Path, name: str) -> list[object]:
    """Which layers the file holds is found apart from the comparison, by trying each tensor in each layout."""
    import itertools

    import keras

    import tb_onnx_names
    from tb_onnx_names import comparison  # noqa: F401

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "stripped.onnx")
        onnx.save(faults.stripped(onnx.load(keras_export(folder, name))), path)
        start = time.perf_counter()
        mapping = tb_onnx_names.compare(saved(folder, name), path).mapping
        seconds, gigabytes = time.perf_counter() - start, peak_bytes() / 1e9
        model = keras.saving.load_model(saved(folder, name))
        x = _example(model)
        theirs = _tensors(onnx.load(path), x)

    layers = model.layers[1:]
    values = keras.Model(model.input, [layer.output for layer in layers])(x)
    claims = {scope["path"]: scope["outputs"][0] for scope in mapping["scopes"] if scope["outputs"]}
    held = matched = wrong = 0
    for layer, value in zip(layers, map(np.asarray, values), strict=True):
        claim = claims[layer.name]
        if claim["onnx"]:
            is_right = _is_same(theirs[claim["onnx"]].transpose(claim.get("perm", range(value.ndim))), value)
            held, matched, wrong = held + is_right, matched + is_right, wrong + (not is_right)
        else:
            alike = [each for each in theirs.values() if sorted(each.shape) == sorted(value.shape)]
            perms = list(itertools.permutations(range(value.ndim)))
            held += any(_is_same(each.transpose(perm), value) for each in alike for perm in perms)
    placed = 1 - mapping["comparison"]["unplaced_nodes"] / len(mapping["nodes"])
    status = mapping["verification"]["status"]
    return [name, status, f"{matched} of {held}", wrong, f"{placed:.0%}", seconds, gigabytes]


def matching(folder: Path) -> None:
    header = "model", "verdict", "held layers matched", "wrong claims", "nodes placed", "s", "GB with imports"
    for name in NETWORKS:
        keras_export(folder, name)
    table("Keras's own exports, without names", header, (fresh(_clean_row, folder, name) for name in NETWORKS))


def _layers_of(model: onnx.ModelProto, place: int, layers: set[str]) -> set[str]:
    """By the names that tf2onnx gave the node's result or its weights, or else those of the next nodes."""
    pending, weights = [model.graph.node[place]], {tensor.name for tensor in model.graph.initializer}
    for node in pending:
        for name in (node.output[0], *(each for each in node.input if each in weights)):
            if found := layers.intersection(name.split("/")):
                return found
        pending += [each for each in model.graph.node if node.output[0] in each.input]
    return set()


def _seeded_faults(model: onnx.ModelProto, x: np.ndarray, seed: int) -> Iterator[faults.Fault]:
    """Each kind in turn. One that leaves its node's result as it was is no fault."""
    clean, other = _tensors(model, x), _tensors(model, x[:, ::-1].copy())
    varying = [name for name, value in clean.items() if not np.array_equal(value, other[name])]
    shapes = {name: clean[name].shape for name in varying if clean[name].dtype == np.float32}
    random = np.random.default_rng(seed)
    while True:
        for kind in faults.KINDS:
            if fault := faults.planted(model, kind, shapes, random):
                result = model.graph.node[fault.node].output[0]
                try:
                    is_harmless = _is_same(_tensors(fault.model, x, [result])[result], clean[result])
                except Exception:  # ONNX Runtime's errors have no other class in common.
                    is_harmless = False
                if not is_harmless:
                    yield fault


def _fault_row(folder: Path, name: str, count: int, seed: int) -> list[object]:
    import itertools

    import keras

    import tb_onnx_names
    from tb_onnx_names.sources.memory import Memory

    source, theirs = saved(folder, name), onnx.load(keras_export(folder, name))
    model = keras.saving.load_model(source)
    layers = {layer.name for layer in model.layers}
    compare = partial(tb_onnx_names.compare, source, memory=Memory())
    clean = compare(keras_export(folder, name)).mapping
    fused_into = {scope["path"]: scope.get("into", []) for scope in clean["scopes"]}
    exact = in_group = 0
    slowest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for fault in itertools.islice(_seeded_faults(theirs, _example(model), seed), count):
            onnx.save(faults.stripped(fault.model), Path(scratch, "faulty.onnx"))
            start = time.perf_counter()
            mapping = compare(Path(scratch, "faulty.onnx")).mapping
            slowest = max(slowest, time.perf_counter() - start)
            named = mapping["verification"].get("first_difference", "nothing").partition("/")[0]
            right = _layers_of(theirs, fault.node, layers)
            if named in right:
                exact += 1
            elif any(named in fused_into[layer] for layer in right):
                in_group += 1
            else:
                print(f"Missed in {name}: {fault.what} (node {fault.node}) in {right}, named {named}", flush=True)
    return [name, count, exact, in_group, count - exact - in_group, slowest]


def seeded_faults(folder: Path, counts: dict[str, int] = FAULTS, seed: int = 0) -> None:
    header = "model", "faults", "named the layer", "named the layer that it is fused into", "missed", "slowest, s"
    rows = (fresh(_fault_row, folder, name, count, seed) for name, count in counts.items())
    table("Seeded faults", header, rows)


def _growth_row(folder: Path, depth: int) -> list[object]:
    import keras  # noqa: F401

    import tb_onnx_names
    from tb_onnx_names import comparison  # noqa: F401

    source, path = saved(folder, f"stack-{depth}-64"), folder / f"stack-{depth}-64.onnx"
    if not path.exists():
        onnx.save(faults.stripped(onnx.load(fresh(_export, source, path))), path)
    start = time.perf_counter()
    mapping = tb_onnx_names.compare(source, path).mapping
    seconds = time.perf_counter() - start
    return [depth, mapping["verification"]["status"], mapping["comparison"]["unplaced_nodes"], seconds]


def _export(source: Path, path: Path) -> Path:
    import tb_onnx_names

    return tb_onnx_names.export(source, path, verify=False).path


def growth(folder: Path) -> None:
    header = "dense layers", "verdict", "unplaced nodes", "s"
    table("Layers of one shape", header, (fresh(_growth_row, folder, depth) for depth in (100, 1000)))


def _times_row(folder: Path, name: str) -> list[object]:
    """The whole is timed here once more, in a plain session."""
    from tb_onnx_names.checks.timing import time_nodes

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        import tb_onnx_names

        mapping = tb_onnx_names.export(saved(folder, name), path, verify=False, profile=True).mapping
        (port,) = mapping["inputs"]
        feeds = {port["name"]: np.ones(mapping["profile"]["inputs"][port["name"]], port["dtype"])}
        timing = time_nodes(path, [feeds])
        session, seconds = onnxruntime.InferenceSession(path), []
        for _ in range(20):
            start = time.perf_counter()
            session.run(None, feeds)
            seconds.append(time.perf_counter() - start)
    whole = 1e6 * float(np.median(seconds))
    scopes = sum(scope["time_us"] for scope in mapping["scopes"] if "/" not in scope["path"])
    return [name, whole / 1000, scopes / whole, timing.profiled_us / timing.total_us]


def times(folder: Path) -> None:
    header = "model", "a plain session, ms", "sum of the scopes over that", "the profiler's own sum over the whole"
    table("Time per scope", header, (fresh(_times_row, folder, name) for name in NETWORKS))


def costs(folder: Path) -> None:
    """All but the faults, which take minutes and need no quiet machine."""
    matching(folder)
    growth(folder)
    times(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.comparing", description="Seeded faults in chosen models.")
    parser.add_argument("folder", type=Path, help="where the models are kept")
    parser.add_argument("counts", nargs="+", metavar="MODEL=COUNT")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    counts = {each.partition("=")[0]: int(each.partition("=")[2]) for each in arguments.counts}
    seeded_faults(arguments.folder, counts, arguments.seed)
