"""Parquet. A column gets the narrowest type that holds all its values exactly, or else text."""

from collections import defaultdict
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet

from crawler.outputs.formats import Format
from crawler.outputs.items import Item, Items, as_text

ROW_GROUP_BYTES = 16 << 20


class Parquet(Format):
    def write(self, file: BinaryIO, items: Items) -> None:
        schema = _schema(items)
        with pyarrow.parquet.ParquetWriter(file, schema) as writer:
            if not schema:
                for _ in items:
                    items.reject("it has no fields")
                return
            group, size = [], 0
            for batch in items.batches():
                arrays = [_array(batch, column) for column in schema]
                group.append(pyarrow.record_batch(arrays, schema=schema))
                size += group[-1].nbytes
                if size >= ROW_GROUP_BYTES:
                    writer.write_table(pyarrow.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pyarrow.Table.from_batches(group))


def _schema(items: Items) -> Any:
    kinds: dict[str, set[type]] = defaultdict(set)
    integer_bits: dict[str, int] = defaultdict(int)
    for batch in items.batches():
        for item in batch:
            for name, value in item.items():
                kinds[name].add(type(value))
                if type(value) is int and value.bit_length() > integer_bits[name]:
                    integer_bits[name] = value.bit_length()
    return pyarrow.schema(
        (name, _type(kinds[name] - {type(None)}, integer_bits[name])) for name in kinds
    )


def _type(kinds: set[type], integer_bits: int) -> Any:
    if kinds == {bool}:
        return pyarrow.bool_()
    if kinds == {int} and integer_bits <= 63:
        return pyarrow.int64()
    if kinds in ({float}, {int, float}) and integer_bits <= 53:
        return pyarrow.float64()
    return pyarrow.string()


def _array(batch: list[Item], column: Any) -> Any:
    name = column.name
    values = [item.get(name) for item in batch]
    if column.type == pyarrow.string():
        values = [None if value is None else as_text(value) for value in values]
    return pyarrow.array(values, column.type)
