pkg_check_modules(FFTW REQUIRED IMPORTED_TARGET GLOBAL fftw3 fftw3f)

fringe_library(kit)
fringe_sources(fringe_kit . gpu)
fringe_may_include(fringe_kit io core/block/hints.h core/device/gpu.h core/ranks core/files core/stream core/text)
target_link_libraries(fringe_kit PUBLIC Fringe::core
                      PRIVATE Fringe::io PkgConfig::FFTW fftw3_threads fftw3f_threads)
if(FRINGE_WITH_CUDA)
  target_link_libraries(fringe_kit PRIVATE CUDA::cudart CUDA::cufft)
endif()
