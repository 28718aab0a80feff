#ifndef BEAMLET_SHIM_ALLOCATOR_H
#define BEAMLET_SHIM_ALLOCATOR_H

// Makes libtorch take its CPU tensors' memory from malloc. Its own posix_memalign misses the C
// library's per-thread cache, which costs a small model a tenth of its time.
void use_malloc_for_tensors();

#endif
