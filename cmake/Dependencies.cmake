# The C libraries, and the Python whose torch and pyarrow supply libtorch and Arrow.

find_package(Threads REQUIRED)
find_package(Python3 3.10 COMPONENTS Interpreter)

# Sets VARIABLE to what a line of Python prints, or to nothing if it fails. The answer is cached.
function(beamlet_ask_python variable code)
  if(Python3_FOUND AND NOT ${variable})
    execute_process(COMMAND ${Python3_EXECUTABLE} -c "${code}"
      OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    set(${variable} "${answer}" CACHE INTERNAL "")
  endif()
endfunction()

# In a conda environment the C libraries stand beside that Python.
beamlet_ask_python(BEAMLET_PYTHON_PREFIX "import sys; print(sys.prefix)")
if(EXISTS "${BEAMLET_PYTHON_PREFIX}/conda-meta")
  list(APPEND CMAKE_PREFIX_PATH ${BEAMLET_PYTHON_PREFIX})
  list(APPEND CMAKE_INSTALL_RPATH ${BEAMLET_PYTHON_PREFIX}/lib)
endif()

# Makes the target dep::NAME, where the header and the library are both found.
function(beamlet_find name header)
  find_path(${name}_INCLUDE ${header} ${ARGN})
  find_library(${name}_LIBRARY ${name} ${ARGN})
  if(${name}_INCLUDE AND ${name}_LIBRARY)
    add_library(dep::${name} UNKNOWN IMPORTED GLOBAL)
    set_target_properties(dep::${name} PROPERTIES
      IMPORTED_LOCATION ${${name}_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${${name}_INCLUDE})
  endif()
endfunction()

beamlet_find(yaml yaml.h REQUIRED)
beamlet_find(jansson jansson.h REQUIRED)
beamlet_find(zip zip.h REQUIRED)
beamlet_find(crypto openssl/evp.h REQUIRED)
