find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)

fringe_library(pipelines)
fringe_sources(fringe_pipelines . describe plan run testing watch)
# Of the blocks it sees only the launcher of element-wise kernels, which is all in its headers.
fringe_may_include(fringe_pipelines core/block core/device/gpu.h core/device/tally.h core/files core/ranks core/rings core/stream core/text
                   blocks/kit/gpu/for_each.h blocks/kit/gpu/for_each.cuh
                   blocks/kit/gpu/running_sum.h blocks/kit/gpu/running_sum.cuh)
target_link_libraries(fringe_pipelines PUBLIC Fringe::core
                      PRIVATE yaml-cpp nlohmann_json::nlohmann_json PkgConfig::HTTPLIB OpenSSL::Crypto Threads::Threads)
fringe_embed(fringe_pipelines page.inc watch/page.*)
if(FRINGE_WITH_CUDA)
  target_link_libraries(fringe_pipelines PRIVATE CUDA::cudart)
endif()
