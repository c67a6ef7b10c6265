"""What the page may ask for. It has no field for a path, a module or trust, and any unknown field is refused."""

from typing import Annotated

import msgspec

from tb_onnx_names.options import DEFAULT_OPSET, Dim, Options
from tb_onnx_names.plugin.settings import Settings


class ExportRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each field is documented in frontend/src/protocol.ts."""

    run: str
    checkpoint: str | None = None
    signature: str | None = None
    untrained: bool = False
    shapes: dict[Annotated[str, msgspec.Meta(min_length=1)], list[Dim]] = {}
    inputs: list[str] = []
    outputs: list[str] = []
    rename: dict[str, str] = {}
    opset: int = DEFAULT_OPSET
    optimize: bool = True
    verify: bool = True

    def options(self, settings: Settings) -> Options:
        return Options.of(
            untrained=self.untrained,
            signature=self.signature,
            input_signature=self.shapes,
            inputs=self.inputs,
            outputs=self.outputs,
            rename=self.rename,
            opset=self.opset,
            optimize=self.optimize,
            verify=self.verify,
            imports=settings.imports,
            trust_code=settings.trust_code,
        )


class CancelRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    job: str
