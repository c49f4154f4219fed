# The contracts that ship. Add your own, or override any key of these, under `layers` in the lake's acrelake.yml.

layers:
  incidents:
    id: incident_id
    columns:
      incident_id: {type: text}
      reported_utc: {type: timestamp, past: true}
      source_agency: {type: text}
      priority_level: {type: integer, min: 1, max: 5}

  energy_assets:
    id: asset_id
    columns:
      asset_id: {type: text}
      capacity_mw: {type: number, min: 0, max: 25000, total: true}
      voltage_kv: {type: integer, required: false, allowed: [69, 115, 138, 161, 230, 345, 500, 765]}
