# ROOT's own CMake package would also demand all that ROOT was built with.
beamlet_find(ROOTNTuple ROOT/RNTupleReader.hxx HINTS ENV ROOTSYS PATH_SUFFIXES include lib root)
beamlet_find(deflate libdeflate.h)
beamlet_find(zstd zstd.h)
set(version 0)
if(TARGET dep::ROOTNTuple AND NOT BEAMLET_SANITIZE) # its tests do not run under sanitizers
  file(STRINGS ${ROOTNTuple_INCLUDE}/ROOT/RVersion.hxx parts REGEX "define ROOT_VERSION_M[A-Z]+OR ")
  string(REGEX REPLACE "[^0-9]*([0-9]+)[^0-9]*([0-9]+)" "\\1.\\2" version "${parts}")
endif()
if(version VERSION_LESS 6.38 OR NOT TARGET dep::deflate OR NOT TARGET dep::zstd)
  message(STATUS "No ROOT 6.38 with libdeflate and zstd: building without ROOT files")
  beamlet_plugin(root SOURCES absent.c PROVIDES format:root)
  return()
endif()

# So that the linters know how it is compiled.
add_library(root_absent OBJECT EXCLUDE_FROM_ALL absent.c)
target_link_libraries(root_absent PRIVATE beamlet_core)

beamlet_plugin(root
  SOURCES
    plugin.c input.c blocks.c types.c tree_schema.c tree_column.c tree_read.c
    ntuple_schema.c ntuple_read.c output.c tree_write.c ntuple_write.c copy.c
    shim/file.cpp shim/tree.cpp shim/ntuple.cpp
  PROVIDES format:root)
cmake_path(GET ROOTNTuple_LIBRARY PARENT_PATH lib)
target_include_directories(root_plugin PRIVATE .)
target_link_libraries(root_plugin PRIVATE format_common dep::deflate dep::zstd dep::ROOTNTuple
  ${lib}/libROOTVecOps.so ${lib}/libTree.so ${lib}/libRIO.so ${lib}/libCore.so)
set_property(TARGET root_plugin APPEND PROPERTY INSTALL_RPATH ${lib})
