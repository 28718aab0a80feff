set(here ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${here})

beamlet_plugin(test_modules SOURCES modules/modules.c FOLDER ${here}/modules)
beamlet_plugin(cluster_modules SOURCES modules/clusters.c FOLDER ${here}/modules
  PROVIDES module:brake module:adder)
beamlet_plugin(future SOURCES modules/future.c FOLDER ${here})
beamlet_plugin(hoard SOURCES gpu/modules.c FOLDER ${here})
if(BEAMLET_HAS_CUDA)
  beamlet_plugin(kernel_module SOURCES gpu/kernel_module.cu FOLDER ${here})
endif()

file(GLOB sources CONFIGURE_DEPENDS async/*.c)
beamlet_plugin(async SOURCES ${sources} FOLDER ${here}/async
  PROVIDES backend:test engine:aot.test engine:torchscript.test handler:sinc)
target_include_directories(async_plugin PRIVATE ../plugins/pytorch)
target_compile_definitions(async_plugin PRIVATE BL_TORCH_VERSION="${BEAMLET_TORCH_VERSION}")
target_link_libraries(async_plugin PRIVATE Threads::Threads)

add_executable(sweep gpu/sweep.c)
target_link_libraries(sweep PRIVATE Beamlet::core ${CMAKE_DL_LIBS})

add_subdirectory(bench)
add_subdirectory(fuzz)

beamlet_find(cmocka cmocka.h)
function(unit_test name)
  if(TARGET dep::cmocka)
    add_executable(test_${name} unit/test_${name}.c)
    target_link_libraries(test_${name} PRIVATE dep::cmocka ${ARGN})
    add_test(NAME unit/${name} COMMAND test_${name})
  endif()
endfunction()
unit_test(config beamlet_objects)
unit_test(pool beamlet_objects)
unit_test(elements cpu_kernels)
unit_test(sizes pytorch_reader)
if(TARGET cuda_plugin AND TARGET dep::cmocka)
  unit_test(parts beamlet_objects)
  target_compile_definitions(test_parts PRIVATE CUDA_PLUGIN="$<TARGET_FILE:cuda_plugin>")
endif()

# One CTest test for each file, so that they run side by side.
file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */test_*.py)
foreach(file ${files})
  string(REGEX REPLACE "test_(.*)\\.py" "\\1" name ${file})
  add_test(NAME ${name} COMMAND ${Python3_EXECUTABLE} -m pytest -q -rs tests/${file}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 1200
    ENVIRONMENT "BEAMLET_BUILD=${PROJECT_BINARY_DIR};BEAMLET_SANITIZE=${BEAMLET_SANITIZE}")
endforeach()
set_tests_properties(pytorch/inference graph/operators cluster/kill cluster/slurm
  PROPERTIES COST 1000) # these start first
