file(GLOB sources CONFIGURE_DEPENDS
  base/*.c cluster/*.c config/*.c data/*.c expr/*.c graph/*.c io/*.c lower/*.c modules/*.c
  plan/*.c run/*.c runtime/*.c)

# The unit tests link these objects, to reach what the library does not export.
add_library(beamlet_objects OBJECT ${sources})
target_include_directories(beamlet_objects PUBLIC . include)
target_compile_definitions(beamlet_objects PRIVATE BL_VERSION="${PROJECT_VERSION}")
target_compile_options(beamlet_objects PRIVATE -fno-semantic-interposition)
target_link_libraries(beamlet_objects
  PUBLIC dep::yaml dep::jansson dep::crypto Threads::Threads m ${CMAKE_DL_LIBS})

add_library(beamlet_core SHARED)
target_link_libraries(beamlet_core PRIVATE beamlet_objects)
target_link_options(beamlet_core PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(beamlet_core INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_target_properties(beamlet_core PROPERTIES OUTPUT_NAME beamlet EXPORT_NAME core)
add_library(Beamlet::core ALIAS beamlet_core)

file(GLOB command CONFIGURE_DEPENDS cli/*.c)
add_executable(beamlet ${command})
target_include_directories(beamlet PRIVATE .)
target_link_libraries(beamlet PRIVATE beamlet_core m)
