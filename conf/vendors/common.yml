vendor: any table of points
# Tried after every other vendor. A name also matches with a unit after it, as in `width_m` or `Width (ft)`.
columns:
  longitude: [longitude, lon, long, lng, gps longitude, gps lon]
  latitude: [latitude, lat, gps latitude, gps lat]
  x: [x, easting, utm x, point x, x coord]
  y: [y, northing, utm y, point y, y coord]
  time:
    [event at, iso time, timestamp, date time, utc, utc time, time utc, timestamp utc, gps time, epoch, unix time,
    local time, time, date, date stamp, gps date, harvest date, application date, planting date, time of day,
    date time utc, utc date time, utc timestamp, utc date, date utc, local date]
  year: [year, season, crop year]
  device: [device id, serial, serial number, machine id, machine, device, vehicle id]
  section: [section id, section]
  job: [job, task, load, load id]
  operation: [operation type, operation]
  crop: [crop, crop type, crop name, grain type, commodity]
  product: [product, product name]
  variety: [variety, hybrid]
  working: [working, work state, recording, implement status]
  header_status: header status
  width:
    name:
      [width, swath, swath width, swath wdth, working width, work width, header width, cut width, cutting width,
      boom width, implement width, machine width, row width]
    unit: [m, cm, ft, in]
  distance: {name: [distance, dist], unit: [m, cm, ft, in]}
  interval: {name: [duration, interval, logging interval], unit: s}
  speed: {name: [speed, ground speed], unit: [km/h, m/s, mph]}
  heading: {name: [heading, track, course, bearing, hdng], unit: deg}
  moisture: {name: [moisture, moistur, grain moisture, moist], unit: "%"}
  flow: {name: [flow, mass flow, grain flow, flw]}
  wet_yield: {name: [wet yield, yield wet, wet mass], unit: &yields [t/ha, kg/ha, bu/ac, lb/ac]}
  dry_yield: {name: [dry yield, yield dry], unit: *yields}
  yield: {name: [yield, yld], unit: *yields}
  rate:
    - {name: [seed rate, seeding rate, population], unit: [count/ha, count/ac, ksds/ha, ksds/ac, kg/ha, lb/ac]}
    - {name: [application rate, applied rate, rate applied, as applied rate, actual rate, app rate, rate]}
  rate_unit: [rate unit, rate units]
