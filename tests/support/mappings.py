"""Small mappings, written by hand, for the code that only reads them."""

from tb_onnx_names.mapping.schema import FORMAT, scopes_down_to


def op(name, kind="MatMul", nodes=(), **more):
    return {"name": name, "type": kind, "scope": name.rpartition("/")[0], "nodes": list(nodes), "inputs": [], **more}


def scope(path, **more):
    return {"path": path, "outputs": [], "parameters": 0, **more}


def port(name, tensor="x:0", scope=""):
    return {"name": name, "dtype": "float32", "shape": ["batch", 3], "tensor": tensor, "scope": scope}


def mapping(ops=(), scopes=None, kind="Keras 3 model", **more):
    """Its nodes, and by default its scopes, follow from its ops."""
    nodes = {}
    for each in ops:
        for name in each["nodes"]:
            home, _, node_type = name.rpartition("/")
            node = {"name": name, "type": node_type, "scope": home, "ops": [], "inputs": [], "outputs": []}
            nodes.setdefault(name, node)["ops"].append(each["name"])
    paths = dict.fromkeys(path for each in ops for path in scopes_down_to(each["scope"]))
    return {
        "format": FORMAT,
        "direction": "export",
        "name": "net",
        "source": {"kind": kind, "checkpoint": "last.keras", "untrained": False},
        "inputs": [port("image")],
        "outputs": [port("score", "y:0")],
        "scopes": [scope(path) for path in paths] if scopes is None else scopes,
        "ops": list(ops),
        "nodes": list(nodes.values()),
        "variables": [],
        "verification": {"status": "skipped"},
        **more,
    }
