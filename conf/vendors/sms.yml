vendor: Ag Leader SMS
# A shapefile cuts these names to 10 characters, and R's writer squeezes them to 7, which loses the unit.
# The squeezed spellings are listed; cut ones match by themselves.
no_data: [6553.5]
columns:
  job: dataset
  order: obj id
  working: [area count, are cnt, work state, wrk stt]
  width: {name: [swth wdth, swth w], unit: [m, ft, in]}
  distance: {name: dstnc, unit: [m, ft, in]}
  interval: {name: durtn, unit: s}
  speed: {name: spd}
  heading: {name: trck, unit: deg}
  moisture: {name: mostr, unit: "%"}
  flow: {name: [crop flw m, crp flw m]} # In lb/s, kg/s or t/h, which only an uncut name tells apart.
  wet_yield:
    - {name: [yld mass wet, yld mss w], unit: &masses [t/ha, kg/ha, lb/ac, ton/ac]}
    - {name: [yld vol wet, yld vl w], unit: bu/ac}
  dry_yield:
    - {name: [yld mass dry, yld mss d], unit: *masses}
    - {name: [yld vol dry, yld vl d], unit: bu/ac}
  rate:
    - {name: rt apd ct, unit: [count/ha, count/ac, ksds/ha, ksds/ac]}
    - {name: rt apd ms, unit: [kg/ha, lb/ac]}
    - {name: rt apd liq, unit: [L/ha, gal/ac]}
  # Not kept, but their units show whether the export is metric.
  target_rate: tgt rate
  target_yield: {name: yld goal, unit: [t/ha, kg/ha, bu/ac]}
