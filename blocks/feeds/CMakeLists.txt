fringe_family(feeds)
