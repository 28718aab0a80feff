find_package(CUDAToolkit REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.c *.cu)
beamlet_plugin(cuda SOURCES ${sources} PROVIDES backend:cuda)
# The static runtime finds the driver when first called, so the plugin loads without one.
target_link_libraries(cuda_plugin PRIVATE CUDA::cudart_static)
