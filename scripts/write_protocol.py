"""Writes the page's types from Python's. Run it as `python -m scripts.write_protocol` after changing one of them.

Each class and alias at the top of the modules below becomes a TypeScript type, and each docstring a comment.
"""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGET = ROOT / "frontend/src/protocol.ts"
MODULES = ("plugin/protocol.py", "mapping/review.py", "mapping/schema.py")

_HEADER = "// Written by `python -m scripts.write_protocol` from {}. Edit those.\n"
_NAMES = {"str": "string", "int": "number", "float": "number", "bool": "boolean"}
_DATA_BASES = {"Struct", "TypedDict"}


def typescript() -> str:
    parts = [_HEADER.format(", ".join(MODULES))]
    for module in MODULES:
        parts += _declarations(ast.parse((ROOT / "tb_onnx_names" / module).read_text(encoding="utf-8")))
    return "\n".join(parts)


def _declarations(module: ast.Module) -> Iterator[str]:
    for statement, comment in _documented(module.body):
        match statement:
            case ast.ClassDef(name=name) if not name.startswith("_"):
                yield _interface(statement)
            # An alias is spelled like a class, and a constant in capitals.
            case ast.Assign(targets=[ast.Name(id=name)]) if name[0].isupper() and not name.isupper():
                yield f"{_comment(comment, '')}export type {name} = {_type(statement.value)};\n"


def _interface(class_: ast.ClassDef) -> str:
    bases = [name for name in map(ast.unparse, class_.bases) if name not in _DATA_BASES]
    extends = f" extends {', '.join(bases)}" if bases else ""
    text = f"{_comment(ast.get_docstring(class_), '')}export interface {class_.name}{extends} {{\n"
    for statement, comment in _documented(class_.body):
        if isinstance(statement, ast.AnnAssign):
            optional = "?" if ast.unparse(statement.annotation).startswith("NotRequired[") else ""
            text += _comment(comment, "  ")
            text += f"  {ast.unparse(statement.target)}{optional}: {_type(statement.annotation)};\n"
    return text + "}\n"


def _documented(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, str | None]]:
    """Each statement, with the string that follows it."""
    for statement, following in pairwise([*body, ast.Pass()]):
        match following:
            case ast.Expr(value=ast.Constant(value=str(text))):
                yield statement, inspect.cleandoc(text)
            case _:
                yield statement, None


def _comment(text: str | None, indent: str) -> str:
    if not text:
        return ""
    lines = text.replace("None", "null").splitlines()
    if len(lines) == 1:
        return f"{indent}/** {lines[0]} */\n"
    body = "".join(f"{indent} * {line}".rstrip() + "\n" for line in lines)
    return f"{indent}/**\n{body}{indent} */\n"


def _type(annotation: ast.expr) -> str:
    match annotation:
        case ast.Constant(value=value):
            return json.dumps(value)
        case ast.Name(id=name):
            return _NAMES.get(name, name)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return f"{_type(left)} | {_type(right)}"
        case ast.Subscript(value=ast.Name(id="Literal"), slice=ast.Tuple(elts=values)):
            return " | ".join(map(_type, values))
        case ast.Subscript(value=ast.Name(id="Literal" | "NotRequired"), slice=inner):
            return _type(inner)
        case ast.Subscript(value=ast.Name(id="list"), slice=item):
            return f"({_type(item)})[]" if "|" in _type(item) else f"{_type(item)}[]"
        case ast.Subscript(value=ast.Name(id="dict"), slice=ast.Tuple(elts=[key, value])):
            return f"Record<{_type(key)}, {_type(value)}>"
    raise TypeError(f"There is no TypeScript for `{ast.unparse(annotation)}`.")


if __name__ == "__main__":
    TARGET.write_text(typescript(), encoding="utf-8", newline="\n")
