# The deployed lake's settings; conf/defaults.yml lists the keys. `databricks bundle run setup` applies them.
sources:
  telemetry: {} # What files in the telemetry volume leave out, such as {timezone: America/Chicago}.
  boundaries: {} # Likewise for the boundaries volume, such as {crs: "EPSG:32615"}.
  # The `sources` job drains any others; see docs/sources.md. For example:
  # fleet: {kafka: {servers: "kafka.coop.example:9093", topics: fleet, user: lake, password: {scope: coop, key: kafka}}}
