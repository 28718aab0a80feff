# The CMake package, in the build tree and in an installed one, which have the same layout.

include(CMakePackageConfigHelpers)
set(package lib/cmake/Beamlet)

beamlet_keep_run_path(beamlet beamlet_core beamlet_predictor)
install(TARGETS beamlet beamlet_core beamlet_predictor EXPORT Beamlet
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT Beamlet NAMESPACE Beamlet:: FILE BeamletTargets.cmake DESTINATION ${package})
export(EXPORT Beamlet NAMESPACE Beamlet:: FILE ${package}/BeamletTargets.cmake)
install(DIRECTORY core/include/ plugins/pytorch/include/ DESTINATION include)

# In a wheel the prefix is site-packages/beamlet, and libtorch and Arrow are found from there.
function(find_in_site_packages target folder)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF
      INSTALL_RPATH "$ORIGIN/../../../${folder};${CMAKE_INSTALL_RPATH}")
  endif()
endfunction()

if(SKBUILD)
  install(DIRECTORY plugins/pytorch/python/beamlet/ DESTINATION . PATTERN __pycache__ EXCLUDE)
  find_in_site_packages(libtorch_shim_plugin torch/lib)
  find_in_site_packages(arrow_plugin pyarrow)
  set(python_folder "\${CMAKE_CURRENT_LIST_DIR}/../../../../../../../bin")
else()
  install(DIRECTORY plugins/pytorch/python/beamlet DESTINATION lib/python
    PATTERN __pycache__ EXCLUDE)
  cmake_path(GET Python3_EXECUTABLE PARENT_PATH python_folder)
  set(python_folder "[==[${python_folder}]==]")
endif()

# Puts a file in the build tree, and installs it from there.
function(ship file to)
  configure_file(${file} ${to} ${ARGN})
  cmake_path(GET to PARENT_PATH folder)
  install(FILES ${PROJECT_BINARY_DIR}/${to} DESTINATION ${folder})
endfunction()

ship(cmake/BeamletConfig.cmake.in ${package}/BeamletConfig.cmake @ONLY)
ship(cmake/Gpu.cmake ${package}/Gpu.cmake COPYONLY)
ship(cmake/Plugin.cmake ${package}/Plugin.cmake COPYONLY)
ship(cmake/completion.bash share/bash-completion/completions/beamlet COPYONLY)
foreach(file CMakeLists.txt job.yaml my_module.c test.py) # for `beamlet new`
  ship(examples/my_module/${file} share/beamlet/my_module/${file} COPYONLY)
endforeach()
write_basic_package_version_file(${package}/BeamletConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/${package}/BeamletConfigVersion.cmake DESTINATION ${package})
configure_file(cmake/beamlet.pc.in beamlet.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/beamlet.pc DESTINATION lib/pkgconfig)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_NAME beamlet)
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
