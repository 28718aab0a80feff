/* The top level of a job file, checked. */
#ifndef BEAMLET_CONFIG_DESCRIPTION_H
#define BEAMLET_CONFIG_DESCRIPTION_H

#include "beamlet/arena.h"
#include "beamlet/job.h"
#include "beamlet/param.h"
#include "config/resources.h"

typedef struct bl_description {
  const char *path;
  const bl_node *root;
  const bl_node *source;
  const bl_node *modules; /* a mapping, or NULL */
  const bl_node *sinks;   /* a mapping, or NULL */
  const bl_node *plugins;
  const char *backend;
  int64_t threads;           /* 0 for auto */
  int64_t batch_events;      /* 0 for auto */
  double checkpoint_seconds; /* infinite for never */
  bl_resources cluster;
} bl_description;

/* Reads the file, applies the options' assignments and expands variables, in that order. */
BL_MUST_USE bl_status bl_description_read(bl_arena *arena, const char *path,
                                          const bl_job_options *options,
                                          bl_description *description, bl_error *error);
/* The same for a tree whose variables are expanded already. */
BL_MUST_USE bl_status bl_description_of(bl_arena *arena, const char *path, bl_node *root,
                                        const bl_job_options *options, bl_description *description,
                                        bl_error *error);

#endif
