cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type")
project(my_module_project LANGUAGES C)

# -DBeamlet_ROOT=PATH picks another Beamlet.
find_package(Beamlet REQUIRED HINTS "@PREFIX@")
beamlet_plugin("my_module" KERNELS my_module.c)

enable_testing()
add_test(NAME job COMMAND ${Beamlet_PYTHON} ${PROJECT_SOURCE_DIR}/test.py
  $<TARGET_FILE:Beamlet::beamlet> $<TARGET_FILE:my_module_plugin>)
