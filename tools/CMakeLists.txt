find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(fringe)
fringe_sources(fringe cli)
target_compile_options(fringe PRIVATE -fPIC)  # The Python module has its objects too.
fringe_may_include(fringe core/block/scripts.h core/block/state.h core/device/gpu.h core/files core/ranks core/stream
                   core/text io pipelines/commands.h)
fringe_embed(fringe new_block.inc cli/new_block/*.in)
# The commit has a file of its own, so that a new one compiles nothing else.
add_custom_target(fringe_commit BYPRODUCTS commit.cpp VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=commit.cpp -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/Commit.cmake)
target_sources(fringe PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/commit.cpp)

# The benchmarks time kernels alone as well as whole pipelines, so they see inside the families.
add_executable(fringe-bench)
fringe_sources(fringe-bench bench)
fringe_may_include(fringe-bench blocks core/device/gpu.h core/files core/ranks core/stream core/text io
                   pipelines/commands.h tools/cli/exit_status.h tools/cli/program.h
                   core/block/scripts.h tools/cli/python.h)
target_sources(fringe-bench PRIVATE cli/python.cpp)
# cuFFT and FFTW are for the filter bank's baseline.
target_link_libraries(fringe-bench PRIVATE Fringe::kit PkgConfig::FFTW ${CMAKE_DL_LIBS}
                      $<TARGET_NAME_IF_EXISTS:CUDA::cudart> $<TARGET_NAME_IF_EXISTS:CUDA::cufft>)
# It runs the example pipelines wherever it is installed, so it carries their text.
fringe_embed(fringe-bench examples.inc ${PROJECT_SOURCE_DIR}/configs/*.yaml)

foreach(program IN ITEMS fringe fringe-bench)
  target_link_libraries(${program} PRIVATE Fringe::pipelines Fringe::blocks Fringe::io CLI11::CLI11
                                           nlohmann_json::nlohmann_json)
endforeach()
