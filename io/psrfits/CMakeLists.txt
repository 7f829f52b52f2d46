fringe_sources(fringe_io)
