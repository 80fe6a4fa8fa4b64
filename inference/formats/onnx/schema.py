"""The fields of onnx.proto that Tercel reads, as a message class of protobuf's runtime.

Any other field is carried along unread.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field's number and type. A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Model": {
        "ir_version": (1, "int64"),  # listed so that it is written first, as the file's mark
        "graph": (7, "Graph"),
        "opset_import": (8, ["Opset"]),
        "metadata_props": (14, ["Entry"]),
    },
    "Opset": {"domain": (1, "string"), "version": (2, "int64")},
    "Entry": {"key": (1, "string"), "value": (2, "bytes")},
    "Graph": {
        "node": (1, ["Node"]),
        "initializer": (5, ["Tensor"]),
        "input": (11, ["Value"]),
        "output": (12, ["Value"]),
        "sparse_initializer": (15, ["bytes"]),
    },
    "Node": {
        "input": (1, ["string"]),
        "output": (2, ["string"]),
        "op_type": (4, "string"),
        "attribute": (5, ["Attribute"]),
        "domain": (7, "string"),
    },
    "Attribute": {
        "name": (1, "string"),
        "f": (2, "float"),
        "i": (3, "int64"),
        "s": (4, "bytes"),
        "t": (5, "Tensor"),
        "g": (6, "Graph"),
        "floats": (7, ["float"]),
        "ints": (8, ["int64"]),
        "type": (20, "int32"),
    },
    "Tensor": {
        "dims": (1, ["int64"]),
        "data_type": (2, "int32"),
        "float_data": (4, ["float"]),
        "int32_data": (5, ["int32"]),
        "int64_data": (7, ["int64"]),
        "name": (8, "string"),
        "raw_data": (9, "bytes"),
        "double_data": (10, ["double"]),
        "uint64_data": (11, ["uint64"]),
        "external_data": (13, ["Entry"]),
        "data_location": (14, "int32"),
    },
    "Value": {"name": (1, "string"), "type": (2, "Type")},
    "Type": {"tensor_type": (1, "TensorType")},
    "TensorType": {"elem_type": (1, "int32"), "shape": (2, "Shape")},
    "Shape": {"dim": (1, ["Dimension"])},
    "Dimension": {"dim_value": (1, "int64")},
}

Proto = Any  # a message of one of those kinds


@cache
def model_class() -> Any:
    # In proto3 the parser refuses a string that is not UTF-8.
    file = descriptor_pb2.FileDescriptorProto(name="onnx.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number)
            if isinstance(kind, list):
                field.label, kind = field.LABEL_REPEATED, kind[0]
            else:  # only in a `oneof` does proto3 tell a 0 from no value
                field.label, field.oneof_index = field.LABEL_OPTIONAL, len(message.oneof_decl)
                message.oneof_decl.add(name=f"has_{field_name}")
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
