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
  overlap_m2: 100 # Fields that share more ground than this are reported.

anchoring:
  tolerance_m: 5 # How far outside a field a fix may lie and still belong to it.

passes: # No swath joins two fixes that are further apart than this.
  max_gap_s: 60
  max_speed_m_s: 20

cleaning: # When a yield point is flagged. None is deleted.
  flow_delay_s: 6 # The start of a pass, while the machine fills.
  pass_end_s: 4
  min_speed_m_s: 0.4
  max_speed_m_s: 6
  speed_change: 0.3 # As a share of the speed.
  narrow_share: 0.7 # Of the machine's usual width.
  overlap_share: 0.35 # Of the point's ground, already harvested.
  outlier_z: 4 # Robust standard deviations from its neighbours in the pass.

operations: # A pause this long starts a new operation.
  pause_days: 5
  harvest_pause_days: 21
  moisture_basis_pct: {} # By crop, such as {wheat: 14}, where it is not that of conf/crops.yml.

seasons:
  first_month: 1 # A season is named for the year in which it starts.
