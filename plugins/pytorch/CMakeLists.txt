# All public headers are installed in one folder, so a plugin sees them all in the build tree too.
target_include_directories(beamlet_core INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# The reader and the module are C, and need no libtorch. The unit tests link the reader too.
file(GLOB reader_sources CONFIGURE_DEPENDS file/*.c)
add_library(pytorch_reader STATIC ${reader_sources})
target_include_directories(pytorch_reader PUBLIC .)
target_link_libraries(pytorch_reader PUBLIC beamlet_core dep::zip dep::jansson)

file(GLOB module_sources CONFIGURE_DEPENDS module/*.c)
beamlet_plugin(pytorch SOURCES ${module_sources}
  PROVIDES module:pytorch service:network format:pt2 format:pt)
target_link_libraries(pytorch_plugin PRIVATE pytorch_reader m ${CMAKE_DL_LIBS})

# For programs that run a model on tensors of their own.
add_library(beamlet_predictor SHARED predictor/predictor.c)
set_target_properties(beamlet_predictor PROPERTIES EXPORT_NAME predictor)
target_link_libraries(beamlet_predictor PUBLIC beamlet_core PRIVATE pytorch_reader m)

# PyTorch's own CMake package would demand the CUDA toolkit for a CUDA build.
beamlet_ask_python(BEAMLET_TORCH_FOLDER
  "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])")
find_path(torch_INCLUDE torch/csrc/inductor/aoti_runner/model_container_runner.h NO_DEFAULT_PATH
  PATHS ${BEAMLET_TORCH_FOLDER}/include ${BEAMLET_PYTHON_PREFIX}/include)
if(NOT BEAMLET_TORCH_FOLDER OR NOT torch_INCLUDE)
  message(STATUS "This Python has no torch: only the graph engine's native kernels are built")
  return()
endif()

add_library(dep::torch INTERFACE IMPORTED GLOBAL)
target_include_directories(dep::torch INTERFACE
  ${torch_INCLUDE} ${torch_INCLUDE}/torch/csrc/api/include)
# libtorch itself has no symbol that is used, but brings in CUDA where it was built with it.
file(REAL_PATH ${BEAMLET_TORCH_FOLDER}/lib/libtorch.so libtorch)
cmake_path(GET libtorch PARENT_PATH lib)
target_link_libraries(dep::torch INTERFACE
  -Wl,--no-as-needed ${lib}/libtorch.so ${lib}/libtorch_cpu.so ${lib}/libc10.so -Wl,--as-needed)

beamlet_ask_python(BEAMLET_TORCH_VERSION
  "from importlib.metadata import version as v; print(*v('torch').split('.')[:2], sep='.')")
beamlet_plugin(libtorch_shim SOURCES shim/allocator.cpp shim/engine.cpp shim/handler.cpp
  shim/stderr_capture.cpp
  PROVIDES needs:torch==${BEAMLET_TORCH_VERSION}.* engine:aot.cpu engine:aot.cuda
    engine:aot.hip engine:torchscript.cpu engine:torchscript.cuda engine:torchscript.hip
    handler:aten)
# GCC warns wrongly about code that it inlines from libtorch's headers.
target_compile_options(libtorch_shim_plugin PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_include_directories(libtorch_shim_plugin PRIVATE .)
set_property(TARGET libtorch_shim_plugin APPEND PROPERTY INSTALL_RPATH ${lib})
target_link_libraries(libtorch_shim_plugin PRIVATE dep::torch ${CMAKE_DL_LIBS})
