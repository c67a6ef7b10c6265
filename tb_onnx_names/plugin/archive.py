"""A zip file that is sent while it is written, since a model with external data may not fit in memory."""

import io
import zipfile
from collections.abc import Iterator
from typing import BinaryIO

from tb_onnx_names.plugin.cache import chunks


def archive(members: dict[str, BinaryIO]) -> Iterator[bytes]:
    """A zip file, piece by piece. The members keep their names, since the model names its data file."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as zipped:
        for name, file in members.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = 0o644 << 16
            with zipped.open(info, "w", force_zip64=True) as member:
                for chunk in chunks(file):
                    member.write(chunk)
                    yield pipe.drain()
    yield pipe.drain()


class _Pipe(io.BytesIO):
    """It does not tell its position, so `zipfile` never seeks, and writes each size after its data."""

    def tell(self) -> int:
        raise OSError

    def drain(self) -> bytes:
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        return data
