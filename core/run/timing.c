#include "run/timing.h"

#include "run/gate.h"

static const bl_backend *backend_of(const bl_timing *timing) {
  return timing->gpu->device->backend;
}

static bl_status record(const bl_timing *timing, void **event, bl_error *error) {
  if (!*event) BL_TRY(backend_of(timing)->event_new(timing->gpu->device, event, error));
  return backend_of(timing)->event_record(&timing->gpu->streams[timing->stream], *event, error);
}

static bl_status elapsed(const bl_timing *timing, void *from, void *to, double *seconds,
                         bl_error *error) {
  return backend_of(timing)->elapsed(timing->gpu->device, from, to, seconds, error);
}

/* A GPU's lanes all take their time from its first one's, so that their slices line up. */
static bl_status drop_anchor(bl_timing *timing, bl_error *error) {
  bl_gate *gate = timing->gpu->gate;
  BL_TRY(record(timing, &timing->anchor, error));
  BL_TRY(backend_of(timing)->event_wait(timing->gpu->device, timing->anchor, error));
  if (!gate->origin) {
    gate->origin = timing->anchor;
    gate->origin_time = bl_now();
  }
  BL_TRY(elapsed(timing, gate->origin, timing->anchor, &timing->anchor_time, error));
  timing->anchor_time += gate->origin_time;
  return BL_OK;
}

bl_status bl_timing_init(bl_timing *timing, const bl_plan *plan, const bl_gpu *gpu, int stream,
                         bl_error *error) {
  *timing = (bl_timing){gpu, stream, BL_NEW(plan->arena, bl_span, plan->n_steps),
                        .n_room = plan->n_steps};
  if (!plan->trace) return BL_OK;
  if (!gpu->gate->origin) bl_trace_name_streams(plan->trace, gpu->device, (int)gpu->n_streams);
  return drop_anchor(timing, error);
}

static void free_event(const bl_timing *timing, void *event, bl_status *result, bl_error *error) {
  bl_status status =
      event ? backend_of(timing)->event_free(timing->gpu->device, event, error) : BL_OK;
  if (status != BL_OK) *result = status;
}

bl_status bl_timing_release(bl_timing *timing, bl_error *error) {
  bl_status result = BL_OK;
  for (size_t i = 0; i < 2 * timing->n_room; i++) {
    free_event(timing, timing->spans[i / 2].events[i % 2], &result, error);
  }
  free_event(timing, timing->anchor, &result, error);
  return result;
}

void bl_timing_range(const bl_timing *timing, const char *name) {
  if (backend_of(timing)->range) backend_of(timing)->range(name);
}

const char *bl_span_name(const bl_span *span) {
  if (span->module) return span->module->name;
  return span->to == BL_HOST ? "copy to host" : "copy to device";
}

static bl_status begin_span(bl_timing *timing, const bl_instance *module, bl_side to,
                            bl_error *error) {
  bl_span *span = &timing->spans[timing->n_spans++];
  span->module = module;
  span->to = to;
  pthread_mutex_lock(&timing->gpu->gate->enqueuing[timing->stream]);
  timing->open = true;
  bl_timing_range(timing, bl_span_name(span));
  return record(timing, &span->events[0], error);
}

static void let_go(bl_timing *timing) {
  bl_timing_range(timing, NULL);
  timing->open = false;
  pthread_mutex_unlock(&timing->gpu->gate->enqueuing[timing->stream]);
}

static bl_status end_span(bl_timing *timing, bl_error *error) {
  if (!timing->open) return BL_OK;
  bl_status status = record(timing, &timing->spans[timing->n_spans - 1].events[1], error);
  let_go(timing);
  return status;
}

bl_status bl_timing_step(bl_timing *timing, const bl_step *step, bl_error *error) {
  if (step->kind == BL_STEP_ACQUIRE || step->kind == BL_STEP_DROP) return BL_OK;
  bool runs = step->kind == BL_STEP_RUN || step->kind == BL_STEP_RESUME;
  if (step->kind == BL_STEP_WAIT || (runs && step->instance->side == BL_HOST)) {
    return end_span(timing, error);
  }
  const bl_instance *module = runs ? step->instance->owner : NULL;
  bl_side to = runs ? BL_DEVICE : step->side;
  if (timing->open) {
    const bl_span *span = &timing->spans[timing->n_spans - 1];
    if (span->module == module && span->to == to) return BL_OK;
  }
  BL_TRY(end_span(timing, error));
  return begin_span(timing, module, to, error);
}

void bl_timing_abandon(bl_timing *timing) {
  if (timing->open) let_go(timing);
  timing->n_spans = 0;
}

/* A device gives times as floats, which are too coarse far from the anchor. So it moves along. */
static bl_status place_spans(bl_timing *timing, bl_error *error) {
  bl_span *first = timing->spans;
  for (bl_span *span = first; span < first + timing->n_spans; span++) {
    BL_TRY(elapsed(timing, timing->anchor, span->events[0], &span->start, error));
    span->start += timing->anchor_time;
    void *old = timing->anchor;
    timing->anchor = span->events[0];
    timing->anchor_time = span->start;
    span->events[0] = old;
  }
  return BL_OK;
}

bl_status bl_timing_read(bl_timing *timing, size_t *n_spans, bl_error *error) {
  BL_TRY(end_span(timing, error));
  bl_span *end = timing->spans + timing->n_spans;
  if (timing->n_spans) {
    BL_TRY(backend_of(timing)->event_wait(timing->gpu->device, end[-1].events[1], error));
  }
  for (bl_span *span = timing->spans; span < end; span++) {
    BL_TRY(elapsed(timing, span->events[0], span->events[1], &span->seconds, error));
  }
  if (timing->anchor) BL_TRY(place_spans(timing, error));
  *n_spans = timing->n_spans;
  timing->n_spans = 0;
  return BL_OK;
}
