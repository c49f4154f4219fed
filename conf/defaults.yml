# Override any key in the lake's acrelake.yml, or as ACRELAKE_SECTION__KEY in the environment.

spark: # Used only when Acrelake starts Spark itself.
  master: local[*]
  memory: 4g
  conf: {} # Any other Spark properties.

limits: # A delivery past one of these is refused.
  unpacked_gb: 100 # What one archive or download may grow to.
  unpack_ratio: 500 # Unpacked size over packed size, for archives that unpack to more than 100 MB.
  archive_depth: 5 # Archives within archives.
  files: 200000 # Files in one delivery.
  document_mb: 1024 # A document that must be read whole. JSON Lines is read in parts, and has no limit.

# What a source's files leave out, for `ingest --source NAME`. For example:
#   north-fleet: {timezone: America/Chicago, crs: "EPSG:32615"}
sources: {}

clock: # How far a record's time may lie from its arrival.
  future_minutes: 5
  past_years: 10

boundaries:
  same_ground_m: 0.5 # An outline this close to a known one is no new revision.
  same_field_share: 0.5 # Without ids, two outlines are one field when they share this much of their joint ground.

anchoring:
  tolerance_m: 5 # How far outside a field a fix may lie and still belong to it.

passes: # No swath joins two fixes that are further apart than this.
  max_gap_s: 60
  max_speed_m_s: 20

operations: # A pause this long starts a new operation.
  pause_days: 5
  harvest_pause_days: 21

seasons:
  first_month: 1 # A season is named for the year in which it starts.

sensor_units: {rain: mm, rainfall: mm, precipitation: mm} # By metric. Others take their dimension's usual unit.

measurements:
  ranges: {} # By metric, in its converted unit, as in {phi2: [0, 1]}. A value outside is an outlier.
  outlier_window: 25 # So is one that lies, among this many readings of its device around it,
  outlier_fence: 4 # this many interquartile ranges beyond their quartiles.

experiments:
  parallel: 4 # How many run side by side.
  attempts: 3
  back_off_s: 1 # The wait before the second attempt. It doubles, with jitter.
  retention_days: 30 # How long vacuum keeps the earlier results that are not frozen.
  driver_rows: 5000000 # The most that a pandas or Polars step takes, or a schema checks.
