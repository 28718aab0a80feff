/* Several GPUs. A module knows of one device, so each further GPU gets a *twin* of it: another
 * `self`, which is prepared for that GPU. */
#ifndef BEAMLET_PLAN_TWINS_H
#define BEAMLET_PLAN_TWINS_H

#include "plan/setup.h"

/* These note what a twin is made from: around a module's set-up, once it has a side, and before it
 * is prepared. */
void bl_twins_before_setup(bl_plan *plan, bl_instance *instance);
void bl_twins_after_setup(bl_instance *instance);
void bl_twins_before_prepare(bl_plan *plan, bl_instance *instance);
/* Once all modules are prepared: decides which GPUs the batches go to, and makes their twins. */
BL_MUST_USE bl_status bl_twins_make(bl_plan *plan, bl_error *error);
void bl_twins_release(bl_instance *instance);

/* The `self` for a step's instance, in a batch on that GPU, or on none. */
void *bl_twin_self(const bl_plan *plan, const bl_instance *instance, const bl_gpu *gpu);

/* In instance.c: parses the parameters into a new `self`, and sets the module up. */
BL_MUST_USE bl_status bl_setup_module(bl_setup *setup, size_t place, bl_error *error);

#endif
