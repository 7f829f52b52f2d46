# What made stored.tar.xz: version 2 of write_hdf5's files, and version 1 of calh5.
telescope:
  name: Four
  location: {latitude: 52.9 deg, longitude: 6.9 deg, height: 50 m}
  antennas:
    - {name: A, east: 0, north: 0, up: 0}
    - {name: B, east: 10, north: 3, up: 0}
    - {name: C, east: -4, north: 12, up: 0}
    - {name: D, east: 7, north: -9, up: 0}
blocks:
  - block: simulate
    channels: 4
    sample_rate: 1 kHz
    center_frequency: 150 MHz
    start_time: 2025-09-01T12:00:00Z
    duration: 2 s
    sources: [{body: sun, flux: 4}]
    gains: {}
  - {block: delay, phase_center: {body: sun}}
  - {block: correlate, integration: 0.5 s}
  - {block: write_hdf5, path: moving.h5}
  - {block: check_antennas, input: correlate}
  - {block: write_hdf5, path: records.h5}
  - {block: write_csv, input: check_antennas, path: records.csv}
  - {block: solve, input: correlate, integration: 1 s}
  - {block: write_calh5, path: gains.calh5}
  - {block: calibrate, input: {in: correlate, solutions: solve}}
  - {block: write_hdf5, path: calibrated.h5}
