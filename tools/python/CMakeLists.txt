# The Python package: the module fringe._core, and the files of fringe/ around it. It is built for
# the interpreter FRINGE_PYTHON, which needs nanobind, and is left importable from build/python.
if(NOT SKBUILD)
  set(Python_EXECUTABLE ${FRINGE_PYTHON})
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")  # It only passes values on, and builds twice as fast.
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(fringe_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN fringe)
fringe_sources(fringe_python)
fringe_may_include(fringe_python core/block/scripts.h core/device/gpu.h core/rings/mappings.h
                   core/text/held_log.h tools/cli/commands.h)
# It holds the program's commands too, for pipelines with blocks in Python.
target_sources(fringe_python PRIVATE $<TARGET_OBJECTS:fringe>)
target_link_libraries(fringe_python PRIVATE Fringe::pipelines Fringe::blocks Fringe::kit Fringe::io)
get_target_property(linked fringe_python LINK_LIBRARIES)
list(FILTER linked INCLUDE REGEX ^nanobind)
set_target_properties(${linked} PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD_BATCH_SIZE 0)

# In a wheel, the package's folder is also the prefix that everything else is installed in.
set(package ${PROJECT_BINARY_DIR}/python/fringe)
set_target_properties(fringe_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH "$ORIGIN/lib" INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD)
  install(TARGETS fringe_python LIBRARY DESTINATION .)
  return()
endif()
install(TARGETS fringe_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

file(GLOB stale ${package}/*.py ${package}/*.pyi)
file(REMOVE ${package}/py.typed ${stale})
file(GLOB files CONFIGURE_DEPENDS fringe/*.py fringe/*.pyi fringe/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(path IN LISTS files ITEMS ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/python/interpreter CONTENT "${Python_EXECUTABLE}\n")

# A project that compiles nothing, from which pip makes a wheel of this build.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/wheel/CMakeLists.txt @ONLY CONTENT [[
cmake_minimum_required(VERSION 3.22)
project(FringeWheel NONE)
install(CODE [=[
  foreach(component IN ITEMS Unspecified python)
    execute_process(COMMAND "${CMAKE_COMMAND}" --install "@PROJECT_BINARY_DIR@" --component ${component}
                    --prefix "${CMAKE_INSTALL_PREFIX}" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()
]=])
]])
