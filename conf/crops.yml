# moisture_pct: the usual trade basis, which `operations.moisture_basis_pct` overrides.
# lb_per_bu: the US standard bushel. most_kg_ha: a wet yield above this is a fault of the sensor.
crops:
  Barley: {moisture_pct: 14.5, lb_per_bu: 48, most_kg_ha: 18000, also: [spring barley, winter barley]}
  Canola: {moisture_pct: 10, lb_per_bu: 50, most_kg_ha: 9000, also: [rapeseed, rape seed, oilseed rape]}
  Corn: {moisture_pct: 15.5, lb_per_bu: 56, most_kg_ha: 35000, also: [maize, corn wet, grain corn, corn grain]}
  Oats: {moisture_pct: 14, lb_per_bu: 32, most_kg_ha: 14000, also: [oat]}
  Rice: {moisture_pct: 12, lb_per_bu: 45, most_kg_ha: 20000, also: [rice long, rice medium]}
  Rye: {moisture_pct: 14, lb_per_bu: 56, most_kg_ha: 15000}
  Sorghum: {moisture_pct: 14, lb_per_bu: 56, most_kg_ha: 20000, also: [milo, grain sorghum]}
  Soybeans: {moisture_pct: 13, lb_per_bu: 60, most_kg_ha: 14000, also: [soybean, soy, soya, soya beans]}
  Wheat:
    moisture_pct: 13.5
    lb_per_bu: 60
    most_kg_ha: 20000
    also: [ww, winter wheat, spring wheat, durum, wheat durum, wheat hrd rd wtr, wheat hrd rd spr, wheat sft rd wtr]

# A product with one of these words in its name is a fertilizer.
fertilizers: [urea, nh3, anhydrous, ammonia, uan, map, dap, mesz, potash, lime, gypsum, manure, slurry, npk, fertilizer, fertiliser]
