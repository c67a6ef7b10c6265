"""A message as the tab shows it: it names the tab's controls, and none of the server's paths."""

from tb_onnx_names.mapping.schema import ModelMapping
from tb_onnx_names.plugin.settings import Settings
from tb_onnx_names.wording import reword

_CONTROLS = {
    "--weights": "“Checkpoint”",
    "with --weights": "under “Checkpoint”",
    "with --weights set to that checkpoint": "with that checkpoint",
    "give --weights, or start": "start",
    "Name the file itself with --weights, or give": "Give",
    "--untrained": "“Use untrained weights”",
    "pass --untrained": "tick “Use untrained weights”",
    "--signature": "“Signature”",
    "with --signature": "under “Signature”",
    "Leave --signature out": "Set “Signature” to its default",
    "--averaged": "“Moving averages”",
    "Pass --averaged": "Choose “Moving averages”",
    "Leave --averaged out": "Choose “Raw weights”",
    "--no-averaged": "“Raw weights”",
    "pass --no-averaged": "choose “Raw weights”",
    "--shape": "“Inputs”",
    "with --shape": "under “Inputs”",
    "such as --shape": "such as",
    "as in --shape": "under “Inputs”, as",
    "or --shape": "or",
    "with input_signature, or as in --shape": "under “Inputs”, as",
    "input_signature (--shape)": "“Inputs”",
    "with input_signature, or with --shape": "under “Inputs”",
    "with input_signature, or with --shape NAME": "under “Inputs”, as NAME",
    "Declare it with --shape": "Declare it under “Inputs”, as",
    "Give input_signature, or --shape": "Declare it under “Inputs”",
    "--input": "“Start at”",
    "use --input": "set “Start at” to",
    "--output": "“End at”",
    "use --output": "set “End at” to",
    "--rename": "“Inputs” or “Outputs”",
    "as with --rename": "under “Inputs” or “Outputs”, so that",
    "--opset": "“Opset”",
    "--no-optimize": "“Optimize” unticked",
    "--no-verify": "“Verify” unticked",
    "--channels-first": "“Channels first”",
    "Leave it out of --channels-first": "Untick its “Channels first”",
    "--metadata": "“Metadata”",
    "--extensions": "“Allow text extensions”",
    "--extensions (the option extensions)": "“Allow text extensions”",
    "--precision": "“Precision”",
    "without --precision": "in the model's own precision",
    "--max-error": "“Largest error”",
    "with --max-error": "under “Largest error”",
    "--keep-float": "“Keep in float”",
    "with --keep-float": "under “Keep in float”",
    "--profile": "“Time each scope”",
    "Leave out --profile": "Untick “Time each scope”",
    "--sample": "“Sample”",
    "with --sample": "under “Sample”",
    "`tb-onnx-names map`": "The tree",
    # Only whoever starts TensorBoard may name code or grant trust, so these stay flags.
    "--import": "TensorBoard's --onnx_names_import",
    "--import (custom_objects in Python, --onnx_names_import for TensorBoard)": "TensorBoard's --onnx_names_import",
    "--trust-code": "TensorBoard's --onnx_names_trust_code",
    "pass --trust-code": "start TensorBoard with --onnx_names_trust_code",
    "pass --trust-code (--onnx_names_trust_code to TensorBoard)": "start TensorBoard with --onnx_names_trust_code",
}


def for_the_tab(message: str, settings: Settings) -> str:
    return reword(settings.redact(message), _CONTROLS)


def reword_mapping(mapping: ModelMapping, settings: Settings) -> None:
    """Rewords, in place, the sentences of a mapping that may name a flag."""
    source, verification = mapping["source"], mapping["verification"]
    if "refusal" in source:
        source["refusal"] = for_the_tab(source["refusal"], settings)
    if "message" in verification:
        verification["message"] = for_the_tab(verification["message"], settings)
    if "no_reference" in verification:
        verification["no_reference"] = for_the_tab(verification["no_reference"], settings)
    if (precision := mapping.get("precision")) and "note" in precision:
        precision["note"] = for_the_tab(precision["note"], settings)
    if comparison := mapping.get("comparison"):
        for cause in comparison["causes"]:
            cause["message"] = for_the_tab(cause["message"], settings)
    for op in mapping["ops"]:
        if "unsupported" in op:
            op["unsupported"] = reword(op["unsupported"], _CONTROLS)
    for scope in mapping["scopes"]:
        if "precision_reason" in scope:
            scope["precision_reason"] = reword(scope["precision_reason"], _CONTROLS)
