"""Why a record can be held, and the way out."""

ADVICE = {
    "AMBIGUOUS_TIMESTAMP": "that local time occurs twice, or never, when clocks change; send it with its offset",
    "AMBIGUOUS_VALUE": "a date, a number or a unit can be read two ways; the detail says how to settle it",
    "AMBIGUOUS_ZONE": "deep inside two fields; redraw or retire one, and these anchor by themselves",
    "CONFLICTING_RESUBMISSION": "the same identity came earlier with other content, and the earlier record stands",
    "DAMAGED_FILE": "it could not be read to its end; export it again",
    "DUPLICATE_ID": "the id column repeats within the file; merge the features or choose another --id-column",
    "FILE_TOO_LARGE": "it must be read whole and is over `limits.document_mb`; split it",
    "FUTURE_TIMESTAMP": "dated after its arrival; check the device's clock, or --timezone",
    "IMPLAUSIBLE_TIMESTAMP": "dated longer ago than `clock.past_years`; the clock was probably unset or rolled over",
    "IN_TRANSIT": "outside every field with the implement off; nothing to do",
    "INVALID_DEVICE_ID": "a device id has 8 characters or more",
    "INVALID_GEOMETRY": "its area is in doubt; redraw it",
    "INVALID_JSON": "the line is not a JSON object",
    "INVALID_OPERATION": "use plant, spray, fertilize, harvest, till or other",
    "INVALID_RATE": "a rate is 0 or more",
    "INVALID_SEQUENCE": "a counter is 0 or more",
    "INVALID_TIMESTAMP": "write times in ISO 8601, such as 2026-05-14T08:12:40Z",
    "INVALID_VALUE": "a value is not of its field's type",
    "INVALID_WIDTH": "a width is 0 to 150 metres",
    "LATITUDE_OUT_OF_RANGE": "not a latitude; if it is a projected coordinate, give --crs",
    "LONGITUDE_OUT_OF_RANGE": "not a longitude; if it is a projected coordinate, give --crs",
    "MISSING_FIELD": "a required field is absent or empty",
    "NAIVE_TIMESTAMP": "the time has no offset; ingest it again with --timezone",
    "NO_POSITION": "the receiver had no fix",
    "NULL_ISLAND": "at latitude 0, longitude 0, which is what a receiver with no fix reports",
    "OUT_OF_BOUNDS": "worked outside every field; ingest the boundary, and these anchor by themselves",
    "SWAPPED_COORDINATES": "latitude and longitude appear to be swapped",
    "UNKNOWN_CRS": "the file does not say what its coordinates are; ingest it again with --crs",
    "UNRECOGNISED_FILE": "it stays in Bronze; `quarantine replay` reads it with --as, --mapping or a plug-in reader",
}

HARMLESS = frozenset({"IN_TRANSIT"})
"""Held, but no cause for alarm."""
