beamlet_plugin(bench SOURCES plugin.c sample.c FOLDER ${CMAKE_CURRENT_BINARY_DIR})

add_executable(fma_peak EXCLUDE_FROM_ALL fma_peak.c)
target_compile_options(fma_peak PRIVATE -O2 -march=native -ffp-contract=fast)

# The peers are built on request: `scripts/bench` does.
find_path(onnxruntime_INCLUDE onnxruntime_cxx_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(onnxruntime_LIBRARY onnxruntime)
if(TARGET dep::torch AND onnxruntime_INCLUDE AND onnxruntime_LIBRARY)
  add_executable(peers EXCLUDE_FROM_ALL peers.cpp sample.c)
  target_include_directories(peers SYSTEM PRIVATE ${onnxruntime_INCLUDE})
  target_compile_options(peers PRIVATE -Wno-maybe-uninitialized)
  target_link_libraries(peers PRIVATE dep::torch ${onnxruntime_LIBRARY})
  if(TARGET dep::ROOTNTuple)
    add_executable(rdataframe EXCLUDE_FROM_ALL rdataframe.cpp)
    cmake_path(GET ROOTNTuple_LIBRARY PARENT_PATH lib)
    target_include_directories(rdataframe SYSTEM PRIVATE ${onnxruntime_INCLUDE})
    target_link_directories(rdataframe PRIVATE ${lib})
    target_link_libraries(rdataframe PRIVATE dep::ROOTNTuple ${onnxruntime_LIBRARY}
      ROOTDataFrame ROOTVecOps TreePlayer Tree RIO Core)
    add_dependencies(peers rdataframe)
  endif()
endif()
