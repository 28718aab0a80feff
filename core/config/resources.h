/* The `cluster` section of a job file: what each shard asks the batch system for. */
#ifndef BEAMLET_CONFIG_RESOURCES_H
#define BEAMLET_CONFIG_RESOURCES_H

#include "beamlet/param.h"

/* Zero is left to the site. */
typedef struct bl_resources {
  int64_t cpus, gpus;
  const char *memory, *time;
  int64_t mebibytes, seconds;      /* those two, read */
  const char *partition, *account; /* plain words */
  const bl_node *options;
  const bl_node *const *lines; /* of that */
  size_t n_lines;
} bl_resources;

/* `node` may be NULL. */
BL_MUST_USE bl_status bl_resources_read(const bl_node *node, bl_resources *resources,
                                        bl_error *error);

/* The characters that mean nothing to a shell or to a batch system. */
#define BL_PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

#endif
