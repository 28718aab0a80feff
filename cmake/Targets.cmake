# Settings that all targets share.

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
set(BEAMLET_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/lib/beamlet)
# An installed tree can move. The libraries that it was built against must stay.
list(PREPEND CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/.. $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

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
# ROOT's conda package brings glibc 2.17, whose macros for string functions mislead the analyser.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-D__NO_STRING_INLINES>)
add_link_options(LINKER:--as-needed)
