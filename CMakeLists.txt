cmake_minimum_required(VERSION 3.25)
project(Beamlet VERSION 0.1.0 LANGUAGES C CXX)

option(BEAMLET_TESTS "Build the tests and benchmarks" ON)
option(BEAMLET_CUDA "Build the CUDA backend where the toolkit is found" ON)
option(BEAMLET_WERROR "Treat warnings as errors" OFF)
set(BEAMLET_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(core)
add_subdirectory(backends/cpu)
if(EXISTS ${PROJECT_SOURCE_DIR}/plugins/arrow/CMakeLists.txt)
add_subdirectory(plugins/arrow)
endif()
