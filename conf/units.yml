# Each unit's size in its base, and how else it is spelt. Case and punctuation do not matter.
# Any amount may be divided by an area or a time, as in lb/ac, t/h or "seeds per acre".
units:
  m:
    m: {size: 1, system: metric, also: [meter, meters, metre, metres]}
    cm: {size: 0.01, system: metric}
    mm: {size: 0.001, system: metric}
    km: {size: 1000, system: metric}
    ft: {size: 0.3048, system: imperial, also: [f, foot, feet]}
    in: {size: 0.0254, system: imperial, also: [i, inch, inches]}
    mi: {size: 1609.344, system: imperial, also: [mile, miles]}
  kg:
    kg: {size: 1, system: metric}
    g: {size: 0.001, system: metric}
    dt: {size: 100, system: metric}
    t: {size: 1000, system: metric, also: [tonne, tonnes]}
    lb: {size: 0.45359237, system: imperial, also: [lbs, pound, pounds]}
    ozm: {size: 0.028349523125, system: imperial}
    cwt: {size: 45.359237, system: imperial}
    ton: {size: 907.18474, system: imperial, also: [tons]}
  L:
    L: {size: 1, system: metric, also: [liter, liters, litre, litres]}
    mL: {size: 0.001, system: metric}
    m3: {size: 1000, system: metric}
    gal: {size: 3.785411784, system: imperial, also: [gal(US), gallon, gallons]}
    qt: {size: 0.946352946, system: imperial}
    pt: {size: 0.473176473, system: imperial}
    floz: {size: 0.0295735295625, system: imperial}
  count:
    count: {size: 1, also: [seeds, sds, plants]}
    ksds: {size: 1000, also: [kseeds]}
  bu: # Its mass depends on the crop.
    bu: {size: 1, system: imperial, also: [bushel, bushels]}
  ha:
    ha: {size: 1, system: metric, also: [hectare]}
    m2: {size: 0.0001, system: metric}
    ac: {size: 0.40468564224, system: imperial, also: [a, acre]}
  s:
    s: {size: 1, also: [sec, secs, second, seconds]}
    ms: {size: 0.001}
    min: {size: 60}
    h: {size: 3600, also: [hr, hour]}
  "%":
    "%": {size: 1, also: [pct, percent, prcnt]}
  deg:
    deg: {size: 1, also: [d, dg, degree, degrees, dd]}

abbreviations:
  mph: mi/h
  mp: mi/h
  kph: km/h
  mps: m/s
  gpa: gal/ac
  bpa: bu/ac
  t/ac: ton/ac
  ton/ha: t/ha
  tons/ha: t/ha
