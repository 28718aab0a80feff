find_package(CUDAToolkit REQUIRED)
beamlet_plugin(cuda SOURCES backend.c kernels.cu PROVIDES backend:cuda)
# The static runtime finds the driver when first called, so the plugin loads without one.
target_link_libraries(cuda_plugin PRIVATE CUDA::cudart_static)
