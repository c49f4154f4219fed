vendor: John Deere Operations Center
signs: [SECTIONID, SWATHWIDTH]
values: {utc: true}
# The sidecar's units go before these, which are for an export that has lost it.
columns:
  time: [IsoTime, Time]
  section: SECTIONID
  device: Machine
  crop: null # A number of Deere's own; the sidecar has the name.
  width: {name: SWATHWIDTH, unit: [m, ft]}
  distance: {name: DISTANCE, unit: [m, ft]}
  wet_yield: {name: WetMass, unit: [t/ha, kg/ha, lb/ac]}
  dry_yield:
    - {name: VRYIELDVOL, unit: bu/ac}
    - {name: VRYIELDMAS, unit: [t/ha, kg/ha, lb/ac, ton/ac]}
  rate: AppliedRate
