from tb_onnx_names.mapping.summary import summary
from tb_onnx_names.mapping.tree import tree
from tests.support.mappings import mapping, op, scope


def output(tensor, status, error):
    check = {"status": status, "error": error, "tolerance": 1e-4}
    return {"onnx": tensor, "tensor": tensor, "dtype": "float32", "shape": ["batch", None, 8], "check": check}


OPS = [
    op("block/conv/convolution", "Conv2D", ["block/conv/Conv"], fate="converted"),
    op("block/bn/mul", "Mul", ["block/conv/Conv"], fate="fused"),
    op("drop/Identity", "Identity", fate="removed"),
    op("add", "AddV2", ["Add"], fate="converted"),
]
SCOPES = [
    scope("block", parameters=1200),
    scope("block/conv", type="Conv2D"),
    scope("block/bn", fate="fused", into=["block/conv"], outputs=[output("bn", "failed", 0.5)]),
    scope("drop", fate="removed"),
]


def test_each_scope_shows_what_it_became():
    assert tree(mapping(OPS, SCOPES)) == [
        "(no scope)                                       → Add",
        "block                              1,200 params",
        "├─ conv     Conv2D                               → Conv",
        "└─ bn               [batch, ?, 8]                fused into block/conv  DIFFERS",
        "drop                                             removed",
    ]


def test_ops_are_listed_on_request_and_unsupported_ones_always():
    lines = [" ".join(line.split()) for line in tree(mapping(OPS, SCOPES), with_ops=True)]
    assert "│ └─ convolution Conv2D converted → block/conv/Conv" in lines
    refused = tree(mapping([op("hash/x", "StringToHashBucket", unsupported="ONNX has no such op."), op("hash/y")]))
    assert refused == ["hash", "└─ x  StringToHashBucket  UNSUPPORTED: ONNX has no such op."]


def test_the_summary_names_the_checkpoint_the_ports_and_the_largest_error():
    checked = [scope("a", outputs=[output("a", "passed", 2e-7), output("b", "passed", 3e-6)])]
    assert summary(mapping(scopes=checked, opset=18, verification={"status": "passed"})) == [
        "Model         net (Keras 3 model, opset 18)",
        "Checkpoint    last.keras",
        "Input         image: float32 [batch, 3]",
        "Output        score: float32 [batch, 3]",
        "Verification  passed on 2 tensors, largest relative error 3.0e-06",
    ]
