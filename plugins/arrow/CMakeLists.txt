# Arrow C++ comes with pyarrow: inside the package in a wheel, under the prefix in conda.
beamlet_ask_python(BEAMLET_PYARROW "import pyarrow; print(pyarrow.__path__[0])")
if(NOT BEAMLET_PYARROW)
  message(STATUS "No pyarrow: building without Parquet and Arrow files")
  return()
endif()
beamlet_ask_python(BEAMLET_ARROW_SOVERSION "import pyarrow; print(pyarrow.cpp_build_info.so_version)")

find_path(parquet_INCLUDE parquet/file_reader.h
  HINTS ${BEAMLET_PYARROW}/include ${BEAMLET_PYTHON_PREFIX}/include)
foreach(name arrow parquet)
  find_library(${name}_LIBRARY lib${name}.so.${BEAMLET_ARROW_SOVERSION}
    HINTS ${BEAMLET_PYARROW} ${BEAMLET_PYTHON_PREFIX}/lib)
endforeach()
if(NOT parquet_INCLUDE OR NOT arrow_LIBRARY OR NOT parquet_LIBRARY)
  message(STATUS "No C++ library with ${BEAMLET_PYARROW}: building without Parquet and Arrow files")
  return()
endif()

beamlet_plugin(arrow
  SOURCES
    plugin.c schema.c output_schema.c
    parquet_read.c parquet_column.c parquet_write.c parquet_page.c
    ipc_read.c ipc_column.c ipc_message.c ipc_write.c
    shim/arrow.cpp shim/parquet.cpp
  PROVIDES format:parquet format:arrow format:feather)
target_include_directories(arrow_plugin SYSTEM PRIVATE ${parquet_INCLUDE})
target_link_libraries(arrow_plugin
  PRIVATE format_common ${parquet_LIBRARY} ${arrow_LIBRARY} dep::jansson)
cmake_path(GET arrow_LIBRARY PARENT_PATH lib)
set_property(TARGET arrow_plugin APPEND PROPERTY INSTALL_RPATH ${lib})
