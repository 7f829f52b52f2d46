# Searches 25 beams for bursts, and keeps the voltages of each one. docs/tutorial-bursts.md explains it.
name: burst-trigger
vars: {duration: 1.2 s}
telescope:
  name: Demo array
  location: {latitude: 52.9 deg, longitude: 6.9 deg, height: 50 m}
  antennas: demo-antennas.csv
blocks:
  - block: simulate
    name: voltages
    dtype: ci8
    channels: 32
    sample_rate: 10 kHz
    center_frequency: 150 MHz
    start_time: 2025-09-01T21:00:00Z
    duration: "${duration}"
    sources:
      - {l: 0.05, m: -0.03, flux: 0.02, pulse: {at: 0.6 s, width: 6 ms, dm: 150}}
  - {block: dump, path: burst.h5, keep: 0.4 s}

  - block: beamform
    input: voltages
    directions: {l: &steps {from: -0.08, to: 0.08, count: 5}, m: *steps}
  - {block: detect, mode: intensity}
  - {block: reduce, name: powers, integration: 1 ms}
  - {block: find_pulses, name: candidates, max_dm: 300, max_width: 32 ms, threshold: 8, gulp: 256}

  - {block: steer, set: dump.trigger, latency: 0.3 s}
  - {block: write_csv, input: candidates, path: candidates.csv}
  - {block: write_pulse_png, input: {in: powers, candidates: candidates}, path: pulse.png}
