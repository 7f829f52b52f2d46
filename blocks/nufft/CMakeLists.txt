fringe_family(nufft)
fringe_may_include(fringe_nufft core/device/gpu.h)
