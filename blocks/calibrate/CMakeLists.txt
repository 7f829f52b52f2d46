fringe_family(calibrate)
