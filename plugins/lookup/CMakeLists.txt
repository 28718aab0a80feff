beamlet_plugin(lookup SOURCES columns.c index.c module.c parameters.c KERNELS cache.c
  PROVIDES module:lookup)
target_link_libraries(lookup_plugin PRIVATE Threads::Threads)
