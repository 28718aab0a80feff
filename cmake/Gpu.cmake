# Sets BEAMLET_HAS_CUDA where nvcc is found and accepts the C++ compiler, and BEAMLET_HAS_HIP where
# hipcc is found.

option(BEAMLET_CUDA "Compile for CUDA where the toolkit is found" ON)
option(BEAMLET_HIP "Compile for HIP where hipcc is found" ON)

if(BEAMLET_HIP)
  find_program(BEAMLET_HIPCC hipcc PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)
endif()

if(BEAMLET_HIP AND BEAMLET_HIPCC)
  if(DEFINED ENV{HIPARCHS})
    set(CMAKE_HIP_ARCHITECTURES $ENV{HIPARCHS} CACHE STRING "AMD GPU architectures")
  endif()
  set(CMAKE_HIP_ARCHITECTURES gfx90a gfx1030 CACHE STRING "AMD GPU architectures")
  list(TRANSFORM CMAKE_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE BEAMLET_HIP_COMMAND)
  list(PREPEND BEAMLET_HIP_COMMAND ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd ${BEAMLET_HIPCC})
  set(BEAMLET_HAS_HIP ON)
endif()

# Compiles one file, with the include folders and definitions of the target `like`, and any further
# options. CMake's own support for HIP does not take Debian's toolchain.
function(beamlet_hipcc output source like)
  cmake_path(GET output FILENAME name)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  set(definitions $<TARGET_PROPERTY:${like},COMPILE_DEFINITIONS>)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${depfile}
    COMMAND ${BEAMLET_HIP_COMMAND} ${ARGN} -O3 -fPIC -fvisibility=hidden -MD -MF ${depfile}
      ${source} -o ${output} "-I$<JOIN:$<TARGET_PROPERTY:${like},INCLUDE_DIRECTORIES>,;-I>"
      "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

if(BEAMLET_CUDA)
  include(CheckLanguage)
  if(CMAKE_CXX_COMPILER AND NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  check_language(CUDA)
endif()

if(BEAMLET_CUDA AND CMAKE_CUDA_COMPILER)
  # The driver compiles the last further for any newer GPU.
  if(NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "GPU architectures")
  endif()
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
  enable_language(CUDA)
  if(BEAMLET_WERROR)
    add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
  endif()
  set(BEAMLET_HAS_CUDA ON)
elseif(BEAMLET_CUDA)
  message(STATUS "No usable CUDA toolkit: nothing is compiled for CUDA")
endif()
