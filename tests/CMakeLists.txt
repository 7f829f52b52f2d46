find_package(GTest REQUIRED)
set(CMAKE_CXX_FLAGS_RELEASE -O1)  # Quicker to build, and quick enough for the references.

add_library(fringe_test_harness STATIC)
fringe_sources(fringe_test_harness harness)
target_link_libraries(fringe_test_harness PUBLIC Fringe::pipelines GTest::gtest)

# A program per folder: core and pipelines, and each format and family of blocks. It may see inside
# the folder that it mirrors.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM tests REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
if(FRINGE_SANITIZE)
  set(folders core pipelines)
endif()
foreach(folder IN LISTS folders)
  string(REPLACE / _ name test_${folder})
  add_executable(${name})
  fringe_sources(${name} ${folder})
  target_link_libraries(${name} PRIVATE fringe_test_harness)
  fringe_may_include(${name} io core/stream blocks/kit ${folder} tests/harness)
  if(NOT folder MATCHES "^(core|pipelines)$")
    target_link_libraries(${name} PRIVATE Fringe::blocks Fringe::kit Fringe::io)
  endif()
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endforeach()

fringe_may_include(test_pipelines core/device/gpu.h)
if(TARGET test_blocks_sinks)
  fringe_may_include(test_blocks_sinks core/text/text.h)
endif()

# The parsers' tests damage the benchmarks' files. With sanitizers, they are built only on request.
if(FRINGE_SANITIZE)
  add_executable(fuzz EXCLUDE_FROM_ALL io/recording/fuzz_test.cpp ../tools/bench/synthetic_files.cpp)
  fringe_may_include(fuzz tests/harness io core/stream tools/bench/synthetic_files.h)
  set(fuzzer fuzz)
  target_link_libraries(fuzz PRIVATE fringe_test_harness Fringe::io)
else()
  add_library(fringe_synthetic_files OBJECT ../tools/bench/synthetic_files.cpp)
  fringe_may_include(fringe_synthetic_files io core/stream tools/bench/synthetic_files.h)
  target_link_libraries(fringe_synthetic_files PRIVATE Fringe::io)
  foreach(name IN ITEMS test_io_recording test_blocks)
    target_link_libraries(${name} PRIVATE fringe_synthetic_files)
    fringe_may_include(${name} tools/bench/synthetic_files.h)
  endforeach()
  set(fuzzer test_io_recording)
endif()
target_sources(${fuzzer} PRIVATE ../tools/cli/other_formats.cpp)
fringe_may_include(${fuzzer} tools/cli/other_formats.h)

if(FRINGE_WITH_CUDA)
  foreach(preload two_cards watch_steps)
    add_library(${preload} MODULE plugins/${preload}/${preload}.cpp)
    target_link_libraries(${preload} PRIVATE CUDA::cudart ${CMAKE_DL_LIBS})
  endforeach()
endif()

# The file sinks have threads of their own. Only the sources that they need are built.
if(FRINGE_SANITIZE MATCHES thread)
  set(sinks kit/rolling_sink kit/stored_stream kit/visibilities sinks/dump sinks/row_gatherer
            sinks/visibility_sink sinks/write_hdf5 sinks/write_uvh5)
  list(TRANSFORM sinks REPLACE ".+" "../blocks/\\0.cpp")
  set_source_files_properties(${sinks} PROPERTIES UNITY_GROUP sinks)
  add_executable(test_sink_threads blocks/sinks/threads_test.cpp ${sinks})
  fringe_may_include(test_sink_threads tests/harness tests/blocks/sinks blocks core/files core/stream core/text)
  fringe_sources(test_sink_threads ../io ../io/hdf5 ../io/recording ../io/rows ../io/uvh5)
  target_include_directories(test_sink_threads PRIVATE ../blocks/kit/include
                             $<TARGET_PROPERTY:fringe_io,INCLUDE_DIRECTORIES>)
  target_link_libraries(test_sink_threads PRIVATE fringe_test_harness $<TARGET_PROPERTY:fringe_io,LINK_LIBRARIES>)
  add_test(NAME test_sink_threads COMMAND test_sink_threads --gtest_brief=1)
endif()

# The packet parsers face a network, and the assembler is filled by several threads, so their
# tests run under every sanitizer.
if(FRINGE_SANITIZE)
  add_executable(fuzz_packets ../io/codes.cpp ../io/past_cache.cpp)
  fringe_may_include(fuzz_packets tests/harness io core/block/modules.h core/stream)
  fringe_sources(fuzz_packets io/packets ../io/packets)
  target_link_libraries(fuzz_packets PRIVATE fringe_test_harness ${CMAKE_DL_LIBS})
  add_test(NAME fuzz_packets COMMAND fuzz_packets --gtest_brief=1 --gtest_filter=-Counts.*)
  # g++ 13's check for use after return misaligns objects that ask for 64 bytes.
  set_tests_properties(fuzz_packets PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_stack_use_after_return=0)
endif()
