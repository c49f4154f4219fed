vendor: Ag Leader Advanced text
signs: [flow, cycles, distance, swath]
# The export has no header. Up to three more columns follow these.
headerless:
  [longitude, latitude, flow, time, cycles, distance, swath, moisture, header status, pass, serial, field, load, crop]
columns:
  flow: {name: flow, unit: lb/s}
  interval: {name: cycles, unit: s}
  distance: {name: distance, unit: in}
  width: {name: swath, unit: in}
  header_status: header status
