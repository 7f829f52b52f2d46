fringe_sources(fringe_io)
fringe_may_include(fringe_io core/ranks/message.h)

# Loaded only for write_ms, so that the rest runs on a machine without casacore.
pkg_check_modules(CASACORE QUIET casacore)
if(CASACORE_FOUND AND NOT FRINGE_SANITIZE)
  add_library(fringe_ms MODULE)
  fringe_may_include(fringe_ms io/ms)
  fringe_sources(fringe_ms casacore)
  # The headers of casacore 3.5 do not compile as C++20.
  set_target_properties(fringe_ms PROPERTIES CXX_STANDARD 17)
  target_include_directories(fringe_ms SYSTEM PRIVATE ${CASACORE_INCLUDE_DIRS})
  target_link_directories(fringe_ms PRIVATE ${CASACORE_LIBRARY_DIRS})
  target_link_libraries(fringe_ms PRIVATE casa_ms casa_measures casa_tables casa_casa)
endif()
