/* The host decides what each slot holds. Batches take turns at that, and the device does their work
 * in the same order, whichever their streams: so it reads no slot too early and overwrites none. */
#include "beamlet/element.h"
#include "beamlet/kernel.h"

/* A place is a slot, counting from 1, or minus the number of a staged row. */
BL_KERNEL(fetch, i, (void *, to), (const void *, slots), (const void *, staged),
          (const int32_t *, places), (int64_t, width), (int, size)) {
  int64_t place = places[i / width];
  bl_move_value(to, i, place > 0 ? slots : staged,
                (place > 0 ? place - 1 : -place) * width + i % width, size);
}

BL_KERNEL(keep, i, (void *, slots), (const void *, staged), (const int32_t *, targets),
          (int64_t, width), (int, size)) {
  int64_t target = targets[i / width];
  if (target) bl_move_value(slots, (target - 1) * width + i % width, staged, i, size);
}

#ifndef BL_GPU_COMPILER
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "cache.h"

/* Slots form a ring in the order of their last use, which slot 0 closes. */
typedef struct slot {
  bl_row row;
  int32_t older, newer;
  int64_t turn; /* of its last use */
} slot;

struct bl_cache {
  bl_cache_spec spec;
  const bl_device *device;
  pthread_mutex_t lock;
  void *event; /* after the last turn's work */
  bool recorded;
  int64_t turn;
  slot *slots;
  bl_row n_used;
  int32_t *place_of; /* by row; 0 for one that is neither kept nor staged */
  bl_room plan, packed;
  void *kept[]; /* by column, on the device */
};

/* One turn. Staged row 0 is the table's row 0, for what was not found. */
typedef struct plan {
  int32_t *places;  /* by query */
  int32_t *targets; /* by staged row: the slot that it goes to, or 0 */
  bl_row *staged;
  int64_t n, n_staged;
} plan;

/* From now on every row is staged. Batches that are under way must trust no slot. */
static void give_up_slots(bl_cache *c) {
  memset(c->place_of, 0, ((size_t)c->spec.columns[0].from->n_rows + 1) * sizeof *c->place_of);
  c->spec.capacity = 0;
}

static void free_slots(bl_cache *c) {
  bl_error ignored; /* no result depends on them any more */
  for (size_t i = 0; i < c->spec.n_columns; i++) {
    if (c->kept[i]) c->device->backend->free(c->device, BL_MEMORY_DEVICE, c->kept[i], &ignored);
    c->kept[i] = NULL;
  }
}

static bl_status alloc_slots(bl_cache *c, bl_error *error) {
  for (size_t i = 0; c->spec.capacity && i < c->spec.n_columns; i++) {
    size_t bytes = (size_t)c->spec.capacity * c->spec.columns[i].from->row_bytes;
    void *data = NULL;
    BL_TRY(c->device->backend->alloc(c->device, BL_MEMORY_DEVICE, bytes, &data, error));
    c->kept[i] = data;
  }
  return BL_OK;
}

bl_status bl_cache_new(const bl_device *device, bl_cache_spec *spec, bl_cache **cache,
                       bl_error *error) {
  bl_cache *c = *cache = calloc(1, sizeof *c + spec->n_columns * sizeof(void *));
  if (!c) return BL_NO_MEMORY(error);
  c->spec = *spec;
  c->device = device;
  pthread_mutex_init(&c->lock, NULL);
  for (bl_status status; (status = alloc_slots(c, error)) != BL_OK;) {
    if (!strstr(error->message, BL_OUT_OF_MEMORY)) return status;
    free_slots(c);
    spec->capacity = c->spec.capacity /= 4;
  }
  c->slots = calloc((size_t)spec->capacity + 1, sizeof *c->slots);
  c->place_of = calloc((size_t)spec->columns[0].from->n_rows + 1, sizeof *c->place_of);
  if (!c->slots || !c->place_of) return BL_NO_MEMORY(error);
  return device->backend->event_new(device, &c->event, error);
}

/* The thread whose turn it is may be the one that has run out. It comes here again afterwards. */
void bl_cache_drop(void *cache) {
  bl_cache *c = cache;
  bl_error ignored; /* a device that has failed fails the batches' own waits too */
  if (pthread_mutex_trylock(&c->lock) != 0) return;
  if (c->kept[0] &&
      (!c->recorded || c->device->backend->event_wait(c->device, c->event, &ignored) == BL_OK)) {
    give_up_slots(c);
    free_slots(c);
  }
  pthread_mutex_unlock(&c->lock);
}

void bl_cache_free(bl_cache *c) {
  if (!c) return;
  bl_error ignored; /* the job's result no longer depends on the device */
  free_slots(c);
  if (c->event) c->device->backend->event_free(c->device, c->event, &ignored);
  pthread_mutex_destroy(&c->lock);
  free(c->slots);
  free(c->place_of);
  free(c->plan.data);
  free(c->packed.data);
  free(c);
}

/* Makes a slot the newest, once a turn. */
static void touch(bl_cache *c, int32_t place) {
  slot *slots = c->slots;
  slot *s = &slots[place];
  if (s->turn == c->turn) return;
  if (s->turn) {
    slots[s->older].newer = s->newer;
    slots[s->newer].older = s->older;
  }
  *s = (slot){s->row, slots[0].older, 0, c->turn};
  slots[s->older].newer = slots[0].older = place;
}

/* A free slot, or the oldest if this turn has not used it, or 0. */
static int32_t vacate(bl_cache *c, bl_batch *batch) {
  if (c->n_used < c->spec.capacity) return ++c->n_used;
  int32_t oldest = c->slots[0].newer;
  if (c->spec.no_evict || !c->spec.capacity || c->slots[oldest].turn == c->turn) return 0;
  c->place_of[c->slots[oldest].row] = 0;
  bl_batch_count(batch, c->spec.evictions, 1);
  return oldest;
}

static void decide(bl_cache *c, bl_batch *batch, const bl_row *rows, plan *p) {
  int64_t hits = 0;
  int64_t misses = 0;
  c->turn++;
  p->staged[0] = p->targets[0] = 0;
  p->n_staged = 1;
  for (int64_t i = 0; i < p->n; i++) {
    int32_t *place = &c->place_of[rows[i]];
    if (*place > 0) touch(c, *place);
    if (*place == 0 && rows[i]) {
      *place = (int32_t)-p->n_staged;
      p->staged[p->n_staged++] = rows[i];
    }
    p->places[i] = *place;
    hits += *place > 0;
    misses += *place < 0;
  }
  for (int64_t k = 1; k < p->n_staged; k++) {
    int32_t target = p->targets[k] = vacate(c, batch);
    c->place_of[p->staged[k]] = target;
    if (!target) continue;
    c->slots[target].row = p->staged[k];
    touch(c, target);
  }
  bl_batch_count(batch, c->spec.hits, hits);
  bl_batch_count(batch, c->spec.misses, misses);
}

static size_t aligned(size_t bytes) {
  return (bytes + BL_ALIGNMENT - 1) / BL_ALIGNMENT * BL_ALIGNMENT;
}

static size_t staged_bytes(const bl_cache *c, const plan *p, size_t column) {
  return aligned((size_t)p->n_staged * c->spec.columns[column].from->row_bytes);
}

/* One copy takes the staged rows of each column, then the places, and then the targets. */
static bl_status stage(bl_cache *c, bl_batch *batch, const plan *p, char **staged, int32_t **places,
                       bl_error *error) {
  size_t tail = (size_t)(p->n + p->n_staged) * sizeof **places;
  size_t head = 0;
  for (size_t i = 0; i < c->spec.n_columns; i++) head += staged_bytes(c, p, i);
  BL_TRY(bl_room_make(&c->packed, head + tail, error));
  char *to = c->packed.data;
  for (size_t i = 0; i < c->spec.n_columns; to += staged_bytes(c, p, i++))
    bl_table_take(c->spec.columns[i].from, p->staged, p->n_staged, to);
  memcpy(to, p->places, tail);
  BL_TRY(bl_batch_to_device(batch, c->packed.data, head + tail, (void **)staged, error));
  *places = (int32_t *)(*staged + head);
  return BL_OK;
}

static bl_status enqueue(bl_cache *c, bl_batch *batch, const plan *p, bl_error *error) {
  const bl_stream *stream = bl_batch_stream(batch);
  const bl_backend *backend = c->device->backend;
  char *staged = NULL;
  int32_t *places = NULL;
  BL_TRY(stage(c, batch, p, &staged, &places, error));
  BL_TRY(backend->stream_wait(stream, c->event, error));
  for (size_t i = 0; i < c->spec.n_columns; staged += staged_bytes(c, p, i++)) {
    const bl_table_column *from = c->spec.columns[i].from;
    int size = (int)bl_dtype_size(from->type.dtype);
    int64_t width = (int64_t)from->row_bytes / size;
    void *to = bl_batch_tensor(batch, c->spec.columns[i].to).data;
    BL_TRY(fetch(stream, p->n * width, to, c->kept[i], staged, places, width, size, error));
    if (p->n_staged == 1) continue;
    BL_TRY(
        keep(stream, p->n_staged * width, c->kept[i], staged, places + p->n, width, size, error));
  }
  return backend->event_record(stream, c->event, error);
}

static bl_status take_turn(bl_cache *c, bl_batch *batch, const bl_row *rows, int64_t n,
                           bl_error *error) {
  BL_TRY(bl_room_make(&c->plan, (size_t)(3 * n + 2) * sizeof(int32_t), error));
  int32_t *room = c->plan.data;
  plan p = {room, room + n, room + 2 * n + 1, .n = n};
  decide(c, batch, rows, &p);
  bl_status status = enqueue(c, batch, &p, error);
  c->recorded |= status == BL_OK;
  if (status != BL_OK) give_up_slots(c);
  return status;
}

bl_status bl_cache_fetch(bl_cache *cache, bl_batch *batch, const bl_row *rows, int64_t n,
                         bl_error *error) {
  pthread_mutex_lock(&cache->lock);
  bl_status status = take_turn(cache, batch, rows, n, error);
  pthread_mutex_unlock(&cache->lock);
  return status;
}

#endif
