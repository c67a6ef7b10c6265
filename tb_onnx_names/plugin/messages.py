"""A message as the tab shows it: it names the tab's controls, and none of the server's paths."""

from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.wording import reword

_CONTROLS = {
    "--weights": "“Checkpoint”",
    "with --weights": "under “Checkpoint”",
    "give --weights, or start": "start",
    "Name the file itself with --weights, or give": "Give",
    "--untrained": "“Use untrained weights”",
    "pass --untrained": "tick “Use untrained weights”",
    "--signature": "“Signature”",
    "with --signature": "under “Signature”",
    "Leave --signature out": "Set “Signature” to its default",
    "--averaged": "“Moving averages”",
    "Leave --averaged out": "Choose “Raw weights”",
    "--no-averaged": "“Raw weights”",
    "--shape": "“Inputs”",
    "with --shape": "under “Inputs”",
    "such as --shape": "such as",
    "input_signature (--shape)": "“Inputs”",
    "with input_signature, or with --shape": "under “Inputs”, as",
    "Give input_signature, or --shape": "Declare it under “Inputs”",
    "--input": "“Start at”",
    "--output": "“End at”",
    "--rename": "“Inputs” or “Outputs”",
    "--opset": "“Opset”",
    "--no-optimize": "“Optimize” unticked",
    "--no-verify": "“Verify” unticked",
    "--sample": "a sample, which only the command and Python take",
    # Only whoever starts TensorBoard may name code or grant trust, so these stay flags.
    "--import": "TensorBoard's --onnx_names_import",
    "--import (custom_objects in Python, --onnx_names_import for TensorBoard)": "TensorBoard's --onnx_names_import",
    "--trust-code": "TensorBoard's --onnx_names_trust_code",
    "pass --trust-code": "start TensorBoard with --onnx_names_trust_code",
    "pass --trust-code (--onnx_names_trust_code to TensorBoard)": "start TensorBoard with --onnx_names_trust_code",
}


def for_the_tab(message: str, settings: Settings) -> str:
    return reword(settings.redact(message), _CONTROLS)
