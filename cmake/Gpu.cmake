# Sets BEAMLET_HAS_CUDA where nvcc is found and accepts the C++ compiler, and BEAMLET_HIPCC.

option(BEAMLET_CUDA "Compile for CUDA where the toolkit is found" ON)
option(BEAMLET_HIP "Compile modules' kernels for HIP where hipcc is found" ON)

if(BEAMLET_HIP)
  find_program(BEAMLET_HIPCC hipcc PATHS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES bin)
  set(CMAKE_HIP_ARCHITECTURES gfx90a gfx1030 CACHE STRING "AMD GPU architectures")
endif()

if(BEAMLET_CUDA)
  include(CheckLanguage)
  if(CMAKE_CXX_COMPILER AND NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
  endif()
  check_language(CUDA)
endif()

if(BEAMLET_CUDA AND CMAKE_CUDA_COMPILER)
  # Code for the oldest supported GPU, which the driver compiles further for any newer one.
  if(NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75 80-real 90-real CACHE STRING "GPU architectures")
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
