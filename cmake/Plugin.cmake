# The function that builds a plugin, for Beamlet itself and for projects that find its package.

# Compiles the file of kernels `source` to NAME.cuda.kernels.
function(beamlet_cuda_kernels name source folder)
  add_library(${name}_cuda MODULE ${source})
  target_include_directories(${name}_cuda PRIVATE
    $<TARGET_PROPERTY:${name}_plugin,INCLUDE_DIRECTORIES>)
  target_compile_definitions(${name}_cuda PRIVATE
    $<TARGET_PROPERTY:${name}_plugin,COMPILE_DEFINITIONS>)
  set_target_properties(${name}_cuda PROPERTIES EXPORT_COMPILE_COMMANDS OFF
    PREFIX "" OUTPUT_NAME ${name} SUFFIX .cuda.kernels LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

# Likewise NAME.hip.kernels.
function(beamlet_hip_kernels name source folder)
  set(output ${folder}/${name}.hip.kernels)
  beamlet_hipcc(${output} ${source} ${name}_plugin -std=c++17 -shared)
  add_custom_target(${name}_hip ALL DEPENDS ${output})
endfunction()

# Links targets with the run path that they are installed with. CMake would otherwise leave room for
# it in empty entries, which the loader takes for the working directory.
function(beamlet_keep_run_path)
  set_target_properties(${ARGN} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  if(NOT CMAKE_INSTALL_RPATH)
    set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

# beamlet_plugin(NAME [SOURCES FILE...] [KERNELS FILE...] [PROVIDES KIND:NAME...] [FOLDER PATH])
# makes NAME.so, as the target NAME_plugin.
#   KERNELS   are sources that use BL_KERNEL. They are also compiled with each GPU toolkit found.
#   PROVIDES  goes in a file beside it, so that a job that needs none of that never loads it.
#             A first entry needs:TEXT is what a user is told to install if it fails to load.
#   FOLDER    is where it goes. Without one, it is also installed, in lib/beamlet.
function(beamlet_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" FOLDER "SOURCES;KERNELS;PROVIDES")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "beamlet_plugin: put SOURCES or KERNELS before ${arg_UNPARSED_ARGUMENTS}")
  endif()
  set(folder ${arg_FOLDER} ${BEAMLET_PLUGIN_FOLDER} ${CMAKE_CURRENT_BINARY_DIR})
  list(GET folder 0 folder)
  add_library(${name}_plugin MODULE ${arg_SOURCES} ${arg_KERNELS})
  target_link_libraries(${name}_plugin PRIVATE Beamlet::core m)
  set_target_properties(${name}_plugin PROPERTIES C_VISIBILITY_PRESET hidden
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder})

  set(beside "")
  if(arg_PROVIDES)
    list(JOIN arg_PROVIDES "\n" lines)
    file(GENERATE OUTPUT ${folder}/${name}.provides CONTENT "${lines}\n")
    list(APPEND beside ${folder}/${name}.provides)
  endif()

  if(arg_KERNELS)
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}_kernels.cu)
    set(lines "")
    foreach(file ${arg_KERNELS})
      cmake_path(ABSOLUTE_PATH file)
      string(APPEND lines "#include \"${file}\"\n")
    endforeach()
    file(GENERATE OUTPUT ${source} CONTENT "${lines}")
    set(devices "")
    if(BEAMLET_HAS_CUDA)
      beamlet_cuda_kernels(${name} ${source} ${folder})
      list(APPEND devices cuda)
    endif()
    if(BEAMLET_HAS_HIP)
      beamlet_hip_kernels(${name} ${source} ${folder})
      list(APPEND devices hip)
    endif()
    foreach(device ${devices})
      list(APPEND beside ${folder}/${name}.${device}.kernels)
      string(TOUPPER ${device} device)
      target_compile_definitions(${name}_plugin PRIVATE BL_KERNELS_FOR_${device})
    endforeach()
  endif()

  if(NOT arg_FOLDER)
    beamlet_keep_run_path(${name}_plugin)
    install(TARGETS ${name}_plugin DESTINATION lib/beamlet)
    install(FILES ${beside} DESTINATION lib/beamlet)
  endif()
endfunction()
