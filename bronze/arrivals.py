"""What a landing folder held when it was last looked at."""

from ..storage.tables import Column, Table

ARRIVALS = Table(
    "bronze.arrivals",
    "a file in a landing folder. One whose size and time are as noted here is not read again",
    (
        Column("source", "string", "The landing folder's name as a source"),
        Column("path", "string", "From the landing folder on"),
        Column("size_bytes", "long", "Its size"),
        Column(
            "modified_ns",
            "long",
            "When it was last written, in nanoseconds since 1970. An object's last digits are from its ETag",
        ),
        Column("refusal", "string", "Why it could not be landed; null if it is in Bronze"),
    ),
    key="source",
)
