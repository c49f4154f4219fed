# The deployed lake's settings; conf/defaults.yml lists the keys. `databricks bundle run setup` applies them.
sources:
  telemetry: {} # What files in the telemetry volume leave out, such as {timezone: America/Chicago}.
  boundaries: {} # Likewise for the boundaries volume, such as {crs: "EPSG:32615"}.
