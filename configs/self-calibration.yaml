# An array that calibrates itself as it runs. Its gains are random and drift, its reference antenna
# dies for a while, and then all data is lost for three seconds. `solve` finds the gains from a
# model of the sky, and they go to the beamformer two seconds later, and to the imager at once.
name: self-calibration
telescope:
  name: Demo array
  location: {latitude: 52.9 deg, longitude: 6.9 deg, height: 50 m}
  antennas: demo-antennas.csv
blocks:
  - block: simulate
    channels: 2
    sample_rate: 16384 Hz
    center_frequency: 150 MHz
    start_time: 2025-09-01T21:00:00Z
    duration: 22 s
    sources: &sky
      - {l: 0, m: 0, flux: 4}
      - {l: -0.25, m: -0.5, flux: 2}
      - {l: 0.625, m: 0.375, flux: 1}
    gains: {amplitude: 0.3, drift: 1 deg}
    faults:
      - {kind: dead, antenna: A00, from: 8 s, until: 12 s}
      - {kind: outage, from: 16 s, until: 19 s}
  - {block: delay, name: voltages}
  - {block: correlate, name: vis, integration: 1 s}
  - {block: solve, name: solutions, sources: *sky, reference: A00}
  - {block: steer, set: beamform.calibrate.solutions, latency: 2 s}
  - {block: write_calh5, input: solutions, path: gains.calh5}

  - {block: beamform, input: voltages, directions: [{l: 0, m: 0}]}
  - {block: detect}
  - {block: reduce, integration: 1 s}
  - {block: write_hdf5, path: beam.h5}

  - {block: calibrate, input: {in: vis, solutions: solutions}}
  - {block: image, size: 128}
  - {block: write_hdf5, path: images.h5}
