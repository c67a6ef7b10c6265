"""What TensorFlow's definition of an op type says of an op's attributes and arguments."""

from collections.abc import Mapping

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.op_def_pb2 import OpDef

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
"""The field of any other type has that type's name."""


def field_of(attribute: OpDef.AttrDef) -> str:
    """Where an `AttrValue` holds the value of this attribute."""
    return "list" if attribute.type.startswith("list") else _FIELDS.get(attribute.type, attribute.type)


def tensor_count(argument: OpDef.ArgDef, attrs: Mapping[str, AttrValue]) -> int:
    """An argument is one tensor, or as many as an attribute says."""
    if argument.type_list_attr:
        return len(attrs.get(argument.type_list_attr, AttrValue()).list.type)
    return attrs[argument.number_attr].i if argument.number_attr else 1
