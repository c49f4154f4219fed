"""Bronze's one table."""

from ..storage.tables import Column, Table

PAYLOADS = Table(
    "bronze.payloads",
    "a raw payload: a file, or a part of a large one. The same bytes are kept once",
    (
        Column("payload_id", "string", "SHA-256 of the body"),
        Column("delivery_id", "string", "The delivery that first brought these bytes"),
        Column("source", "string", "That delivery's source"),
        Column("received_at", "timestamp", "When they arrived"),
        Column("path", "string", "The file's name in the delivery, through any archives"),
        Column("part", "integer", "Counts from 0 within the file"),
        Column("body", "binary", "The bytes, untouched"),
    ),
    indexed=("payload_id",),
    append_only=True,
)
