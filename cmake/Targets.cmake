# Settings that all targets share, and the function that declares a plugin.

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

set(flags -Wall -Wextra)
if(BEAMLET_WERROR)
  list(APPEND flags -Werror)
endif()
if(BEAMLET_SANITIZE)
  list(APPEND flags -fsanitize=${BEAMLET_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${BEAMLET_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")
# Kernels look at the bits of floats.
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-fno-strict-aliasing;-D_GNU_SOURCE>")
add_link_options(LINKER:--as-needed)

# beamlet_plugin(NAME SOURCES ... [PROVIDES KIND:NAME ...] [FOLDER PATH]) makes the target
# NAME_plugin. PROVIDES goes in a file beside it, so a job that needs none of that never loads it.
function(beamlet_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" FOLDER "SOURCES;PROVIDES")
  if(NOT arg_FOLDER)
    set(arg_FOLDER ${PROJECT_BINARY_DIR}/lib/beamlet)
  endif()
  add_library(${name}_plugin MODULE ${arg_SOURCES})
  target_link_libraries(${name}_plugin PRIVATE beamlet_core)
  set_target_properties(${name}_plugin PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${arg_FOLDER})
  if(arg_PROVIDES)
    list(JOIN arg_PROVIDES "\n" lines)
    file(GENERATE OUTPUT ${arg_FOLDER}/${name}.provides CONTENT "${lines}\n")
  endif()
endfunction()
