# What `cmake --install` and `cpack` give, and the package that find_package(Fringe) reads.
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where the libraries go")
include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Fringe)

# Each binary finds the others beside itself, so an installation may be moved.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE to_libraries)
foreach(target IN ITEMS fringe fringe_core fringe_io fringe_kit fringe_blocks fringe_pipelines fringe_mpi
                        fringe_ms fringe_xdp)
  if(NOT TARGET ${target})
    continue()
  endif()
  string(REPLACE fringe_ "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH "$ORIGIN"
                                             INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${target} EXPORT Fringe LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  if(NOT target STREQUAL fringe)
    add_dependencies(fringe ${target})
  endif()
endforeach()
install(TARGETS fringe-bench)
set_target_properties(fringe fringe-bench PROPERTIES INSTALL_RPATH "$ORIGIN/${to_libraries}"
                                                     INSTALL_RPATH_USE_LINK_PATH ON)
add_executable(Fringe::fringe ALIAS fringe)

install(DIRECTORY core/include/ blocks/include/ blocks/kit/include/ pipelines/include/
                  ${PROJECT_BINARY_DIR}/core/include/ TYPE INCLUDE PATTERN *.in EXCLUDE)
install(DIRECTORY configs DESTINATION ${CMAKE_INSTALL_DATADIR}/fringe)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/fringe)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/fringe RENAME copyright)
install(FILES tools/cli/completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME fringe)

# The build folder is a package too, so that a plugin can be built without installing anything.
set(built_package ${PROJECT_BINARY_DIR}/lib/cmake/Fringe)
file(CONFIGURE OUTPUT ${built_package}/FringeConfig.cmake @ONLY CONTENT [[
include("${CMAKE_CURRENT_LIST_DIR}/FringeTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/Plugin.cmake")
set(Fringe_WITH_CUDA @FRINGE_WITH_CUDA@)
]])
configure_file(tools/cmake/Plugin.cmake ${built_package}/Plugin.cmake COPYONLY)
write_basic_package_version_file(${built_package}/FringeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
export(EXPORT Fringe NAMESPACE Fringe:: FILE ${built_package}/FringeTargets.cmake)
install(EXPORT Fringe NAMESPACE Fringe:: FILE FringeTargets.cmake DESTINATION ${package_folder})
install(FILES ${built_package}/FringeConfig.cmake ${built_package}/FringeConfigVersion.cmake
              ${built_package}/Plugin.cmake DESTINATION ${package_folder})
include(tools/cmake/Plugin.cmake)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME fringe)
  set(CPACK_PACKAGE_CONTACT "The Fringe contributors")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Streaming signal processing for radio telescopes")
  set(CPACK_PACKAGE_DESCRIPTION "The fringe program, its libraries, and the headers for custom blocks.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "g++, cmake, make, bash-completion")
  include(CPack)
endif()
