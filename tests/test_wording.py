import pytest

from tb_onnx_names.wording import reword

WORDS = {"--input": "inputs", "--shape": "input_signature", "such as --shape": "such as"}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Cut with --input (--shape).", "Cut with inputs (input_signature)."),
        ("Use --shape, such as --shape x=3.", "Use input_signature, such as x=3."),
        (
            "The inputs' shapes need --shape, as the model's do.",
            "The inputs' shapes need input_signature, as the model's do.",
        ),
        ("'it's --input' needs --input, unlike 'a\n--input'.", "'it's --input' needs inputs, unlike 'a\n--input'."),
        ("Run `export --input x`.", "Run `export --input x`."),
        ("--inputs, --input-file and a--input", "--inputs, --input-file and a--input"),
    ],
)
def test_flags_are_reworded_and_the_users_text_is_not(message, expected):
    assert reword(message, WORDS) == expected
