"""Several neighbouring diagonals of a matrix at once.

TensorFlow packs them as the rows of a matrix, the highest first. Each is padded to the length of the longest, on the
side that the op's `align` says. A band of one diagonal has no axis for those rows.
"""

from tb_onnx_names.program.program import Op
from tb_onnx_names.to_onnx.ir.draft import Value
from tb_onnx_names.to_onnx.lowering.builder import OpBuilder
from tb_onnx_names.to_onnx.lowering.ops.pieces import length, reshaped, shape_of


class Band:
    """The diagonals from `low` to `high`, which the op's input `k` gives. 0 is the main one."""

    def __init__(self, b: OpBuilder, op: Op, k: Value) -> None:
        self._b, self._align = b, op.attr("align", "LEFT_LEFT").split("_")
        self.low, self.high = b.Gather(b.cast(k), 0), b.Gather(b.cast(k), -1)
        self._count = b.Add(b.Sub(self.high, self.low), 1)
        self._has_rows = b.Unsqueeze(b.cast(b.Greater(self._count, 1)), [0])
        """A vector that holds 1 if the packed band has an axis for its diagonals, and else 0."""

    def read(self, x: Value, padding: Value) -> Value:
        """The band of the matrix `x`, packed."""
        b = self._b
        rows, columns = length(b, x, -2), length(b, x, -1)
        longest = b.Min(b.Add(rows, b.Min(self.high, 0)), b.Sub(columns, b.Max(self.low, 0)))
        diagonals = b.Unsqueeze(b.Sub(self.high, b.range(self._count)), [1])
        lengths, gaps = self._lengths_and_gaps(diagonals, rows, columns, longest)
        steps = b.Sub(b.range(longest), gaps)
        is_inside = b.And(b.Not(b.Less(steps, 0)), b.Less(steps, lengths))
        places = b.Add(b.Mul(b.Sub(steps, b.Min(diagonals, 0)), columns), b.Add(steps, b.Max(diagonals, 0)))

        batch = b.Slice(shape_of(b, x), [0], [-2])
        flat = reshaped(b, x, b.Concat(batch, b.Unsqueeze(b.Mul(rows, columns), [0]), axis=0))
        packed = b.Where(is_inside, b.Gather(flat, b.Where(is_inside, places, 0), axis=-1), padding)
        if self._has_rows.array is not None:
            return packed
        count = b.Slice(b.Unsqueeze(self._count, [0]), [0], self._has_rows)
        return reshaped(b, packed, b.Concat(batch, count, b.Unsqueeze(longest, [0]), axis=0))

    def written(self, packed: Value, rows: Value, columns: Value, others: Value) -> Value:
        """A matrix with the band from `packed`, and `others` elsewhere."""
        b = self._b
        longest = length(b, packed, -1)
        row, column = b.Unsqueeze(b.range(rows), [1]), b.range(columns)
        diagonals = b.Sub(column, row)
        _, gaps = self._lengths_and_gaps(diagonals, rows, columns, longest)
        is_inside = b.Not(b.Or(b.Less(diagonals, self.low), b.Greater(diagonals, self.high)))
        places = b.Add(b.Mul(b.Sub(self.high, diagonals), longest), b.Add(b.Min(row, column), gaps))

        batch = b.Slice(shape_of(b, packed), [0], b.Sub(-1, self._has_rows))
        flat = reshaped(b, packed, b.Concat(batch, b.Unsqueeze(b.Mul(self._count, longest), [0]), axis=0))
        return b.Where(is_inside, b.Gather(flat, b.Where(is_inside, places, 0), axis=-1), others)

    def _lengths_and_gaps(self, diagonals: Value, rows: Value, columns: Value, longest: Value) -> tuple[Value, Value]:
        """How long each diagonal is, and how much padding comes before it."""
        b = self._b
        lengths = b.Min(b.Add(rows, b.Min(diagonals, 0)), b.Sub(columns, b.Max(diagonals, 0)))
        above, below = (b.const(int(side == "RIGHT")) for side in self._align)
        return lengths, b.Mul(b.Sub(longest, lengths), b.Where(b.Less(diagonals, 0), below, above))
