fringe_family(image)
fringe_may_include(fringe_image core/block/gaps.h)
