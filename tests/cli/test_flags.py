import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tb_onnx_names.cli import build_parser, flags, main
from tb_onnx_names.options import InputSpec, Options
from tb_onnx_names.plugin.command_line import command_line

names = st.text("ab -'\"$`!\\\n\x1b*;é层/:", min_size=1, max_size=6).filter(lambda name: name != "--")
dims = st.lists(st.none() | st.integers(1, 9) | st.just("batch"), max_size=3).map(tuple)


@given(
    source=names,
    options=st.builds(
        Options,
        weights=st.none() | names,
        signature=st.none() | names,
        input_signature=st.lists(st.builds(InputSpec, names.map("a{}a".format), dims), max_size=2).map(tuple),
        inputs=st.lists(names, max_size=2, unique=True).map(tuple),
        outputs=st.lists(names, max_size=2, unique=True).map(tuple),
        rename=st.dictionaries(names, names, max_size=2),
        opset=st.integers(13, 20),
        optimize=st.booleans(),
        verify=st.booleans(),
        imports=st.lists(names, max_size=1).map(tuple),
        trust_code=st.booleans(),
    ),
)
def test_a_command_line_means_its_options_after_a_real_shell_has_read_it(source, options):
    line = command_line(source, "model.onnx", options)
    assert line.isprintable()
    words = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True).stdout
    args = build_parser().parse_args(words.decode().split("\0")[1:-1])
    assert args.source in (source, f"./{source}")
    assert Options.of(**flags.given_options(args)) == options


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("", "COMMAND"),
        ("export", "SOURCE"),
        ("export run --shape 1,2", "NAME=DIMS"),
        ("export run --rename x", "OLD=NEW"),
        ("export run --output model.onnx", "-o model.onnx"),
        ("export run --untrained --weights w", "not allowed"),
        ("export run --no-verify --sample x.npz", "not allowed"),
        ("export run --trust", "unrecognized"),
        ("map model.onnx --opset 17", "already exported"),
    ],
)
def test_wrong_usage_exits_with_2_and_a_hint(words, hint, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert hint in capsys.readouterr().err
