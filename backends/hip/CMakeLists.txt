# The HIP backend is the CUDA backend's files, to which beamlet/gpu.h gives HIP's names.
file(REAL_PATH ${BEAMLET_HIPCC} hipcc)
cmake_path(GET hipcc PARENT_PATH bin)
set(system /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
find_library(BEAMLET_HIP_RUNTIME amdhip64 REQUIRED HINTS ${bin}/../lib ${system})
# This keeps it off the run path, where its libstdc++ would hide a conda environment's newer one.
list(APPEND CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES ${system})

file(GLOB sources CONFIGURE_DEPENDS ../cuda/*.c ../cuda/*.cu)
set(objects "")
foreach(source ${sources})
  cmake_path(GET source FILENAME name)
  set(language -std=c++17)
  if(name MATCHES "\\.c$")
    set(language -std=gnu11 -D_GNU_SOURCE -D__HIP_PLATFORM_AMD__ -Wno-unused-command-line-argument)
  endif()
  list(APPEND objects ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  beamlet_hipcc(${CMAKE_CURRENT_BINARY_DIR}/${name}.o ${source} hip_plugin -c ${language})
endforeach()

beamlet_plugin(hip SOURCES ${objects} PROVIDES needs:ROCm backend:hip)
set_target_properties(hip_plugin PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(hip_plugin PRIVATE ${BEAMLET_HIP_RUNTIME})
