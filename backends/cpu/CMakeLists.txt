add_library(cpu_kernels STATIC elements.c)
target_include_directories(cpu_kernels PUBLIC .)
target_link_libraries(cpu_kernels PUBLIC beamlet_core)

beamlet_plugin(cpu SOURCES backend.c PROVIDES backend:cpu)
target_link_libraries(cpu_plugin PRIVATE cpu_kernels)
