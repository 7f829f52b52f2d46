# fringe_sources(TARGET [FOLDER...]): gives TARGET the .cpp files of these folders (default: the
# current one), and their .cu files where the build has CUDA. It may include their headers.
function(fringe_sources target)
  set(folders ${ARGN})
  if(NOT folders)
    set(folders .)
  endif()
  # With CMAKE_UNITY_BUILD, each folder's .cpp files are compiled and linted as one.
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(folder IN LISTS folders)
    file(REAL_PATH ${folder} folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
    if(FRINGE_WITH_CUDA)
      file(GLOB kernels CONFIGURE_DEPENDS ${folder}/*.cu)
      list(APPEND sources ${kernels})
    endif()
    target_sources(${target} PRIVATE ${sources})
    file(REAL_PATH ${PROJECT_SOURCE_DIR} top)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${top})
    fringe_may_include(${target} ${folder})
  endforeach()
endfunction()

# fringe_may_include(TARGET PATH...): lets TARGET include these folders or files, each by its path
# from the top of the project. The top itself is on no include path. Instead each target has a
# folder of links to what it may use, so that any other include does not compile.
function(fringe_may_include target)
  set(links ${PROJECT_BINARY_DIR}/includes/${target})
  get_target_property(earlier ${target} FRINGE_MAY_INCLUDE)
  if(NOT earlier)
    file(REMOVE_RECURSE ${links})
    target_include_directories(${target} PRIVATE ${links})
  endif()
  set_property(TARGET ${target} APPEND PROPERTY FRINGE_MAY_INCLUDE ${ARGN})
  foreach(path IN LISTS ARGN)
    if(EXISTS ${links}/${path})
      continue()  # It lies in a folder that has its link.
    endif()
    cmake_path(GET path PARENT_PATH parent)
    file(MAKE_DIRECTORY ${links}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${path} ${links}/${path} SYMBOLIC)
  endforeach()
endfunction()

# fringe_subfolders(): adds every folder below the current one that has a CMakeLists.txt.
function(fringe_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()

# fringe_library(NAME): the shared library Fringe::NAME, whose installed headers are in include/.
function(fringe_library name)
  add_library(fringe_${name} SHARED)
  add_library(Fringe::${name} ALIAS fringe_${name})
  target_include_directories(fringe_${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_compile_features(fringe_${name} PUBLIC cxx_std_20)
  # So that the library's functions may be inlined into one another.
  target_compile_options(fringe_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
  if(NOT FRINGE_SANITIZE)
    target_link_options(fringe_${name} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# fringe_family(NAME [FOLDER...]): the target fringe_NAME, a family of blocks in Fringe::blocks. It
# sees its own folder, the kit, core's words and the installed headers, and no other family.
function(fringe_family name)
  add_library(fringe_${name} OBJECT)
  fringe_sources(fringe_${name} . ${ARGN})
  fringe_may_include(fringe_${name} blocks/kit core/block/duties.h core/block/hints.h core/block/joins.h
                     core/block/steerer.h core/stream core/text)
  target_include_directories(fringe_${name} PRIVATE ${PROJECT_SOURCE_DIR}/blocks/include)
  target_link_libraries(fringe_${name} PRIVATE Fringe::kit $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)
  target_link_libraries(fringe_blocks PRIVATE fringe_${name})
endfunction()

# fringe_embed(TARGET HEADER PATTERN...): lets TARGET's sources include HEADER, a list of
# {"file name", "its text"} for the files that match.
function(fringe_embed target header)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path IN LISTS files)
    cmake_path(GET path FILENAME name)
    file(READ ${path} text)
    string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${header} CONTENT "@entries@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
