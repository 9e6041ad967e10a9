"""XSpace message classes on Google's protobuf runtime: a parser that shares nothing with ours."""

from collections.abc import Iterable
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Field = descriptor_pb2.FieldDescriptorProto
SCALARS = {
    "int64": Field.TYPE_INT64,
    "uint64": Field.TYPE_UINT64,
    "double": Field.TYPE_DOUBLE,
    "string": Field.TYPE_STRING,
    "bytes": Field.TYPE_BYTES,
}

# Each field is "number name type"; "*" marks a repeated field and "?" a member of the oneof.
MESSAGES = {
    "XSpace": "1 planes XPlane*, 2 errors string*, 3 warnings string*, 4 hostnames string*",
    "XPlane": "1 id int64, 2 name string, 3 lines XLine*, 4 event_metadata EventEntry*,"
    " 5 stat_metadata StatEntry*, 6 stats XStat*",
    "EventEntry": "1 key int64, 2 value XEventMetadata",
    "StatEntry": "1 key int64, 2 value XStatMetadata",
    "XLine": "1 id int64, 2 name string, 3 timestamp_ns int64, 4 events XEvent*,"
    " 9 duration_ps int64, 10 display_id int64, 11 display_name string",
    "XEvent": "1 metadata_id int64, 2 offset_ps int64?, 5 num_occurrences int64?,"
    " 3 duration_ps int64, 4 stats XStat*",
    "XStat": "1 metadata_id int64, 2 double_value double?, 3 uint64_value uint64?,"
    " 4 int64_value int64?, 5 str_value string?, 6 bytes_value bytes?, 7 ref_value uint64?",
    "XEventMetadata": "1 id int64, 2 name string, 3 metadata bytes, 4 display_name string,"
    " 5 stats XStat*, 6 child_id int64*",
    "XStatMetadata": "1 id int64, 2 name string, 3 description string",
}


def _xspace_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="xspace.proto", package="xs", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        if "?" in fields:
            message.oneof_decl.add(name="value")
        for declaration in fields.split(","):
            number, field_name, kind = declaration.split()
            field = message.field.add(name=field_name, number=int(number))
            field.label = Field.LABEL_REPEATED if kind.endswith("*") else Field.LABEL_OPTIONAL
            if kind.endswith("?"):
                field.oneof_index = 0
            kind = kind.rstrip("*?")
            field.type = SCALARS.get(kind, Field.TYPE_MESSAGE)
            if kind not in SCALARS:
                field.type_name = f".xs.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("xs.XSpace"))


XSpace = _xspace_class()


def stat_values(stats: Iterable[Any], stat_names: dict[int, str]) -> dict[str | None, Any]:
    """The stats of an event, plane or metadata entry as a dict, with references resolved."""
    values = {}
    for stat in stats:
        kind = stat.WhichOneof("value")
        value: Any = getattr(stat, kind) if kind else None
        values[stat_names.get(stat.metadata_id)] = (
            stat_names.get(value) if kind == "ref_value" else value
        )
    return values
