/* A batch of events: its offsets, its blocks of columns on the host and the device, and the memory
 * behind them. It is filled and emptied over and over, by one thread at a time. */
#ifndef BEAMLET_DATA_BATCH_H
#define BEAMLET_DATA_BATCH_H

#include "data/pool.h"
#include "data/schema.h"

typedef enum bl_space { BL_PLAIN, BL_PINNED, BL_ON_DEVICE, BL_SPACE_COUNT } bl_space;

typedef struct bl_block_memory {
  bl_buffer *buffer[2]; /* by bl_side */
  size_t pitch;         /* bytes from one column to the next */
  bool held;            /* the source has acquired it on the host */
  bl_buffer share[2];   /* for a block in a lot, what `buffer` points at */
  bl_buffer *lot[2];    /* for the first of a lot, the buffer of them all */
} bl_block_memory;

typedef struct bl_subset {
  int64_t n_events;
  const int64_t *events;          /* their numbers in the batch, in order */
  int64_t **offsets;              /* by collection */
  const int64_t **device_offsets; /* their copies, where a part has needed one */
} bl_subset;

struct bl_batch {
  const bl_schema *schema;
  int64_t n_events;
  bl_subset *subsets;
  bl_block_memory *blocks;
  /* By column: the marks of missing values, or NULL for none. Columns may share theirs. */
  uint8_t **valid, **device_valid;
  int64_t **groupings; /* by column: what the device has found out about a map; see groups.c */

  bl_stream streams[2]; /* by bl_side; without a device, both are the host's */
  void *event;
  bl_pool pools[BL_SPACE_COUNT];
  bl_buffer *kept[BL_SPACE_COUNT];    /* given back when the batch is emptied */
  bl_buffer *scratch[BL_SPACE_COUNT]; /* given back after the running module */
  bl_buffer *held;                    /* the last that the source has added to kept[BL_PLAIN] */
  bool any_valid;
  bool expecting; /* something is to come from the device, so a wait cannot be left out */
  /* The least fault that parts have found, by bl_side. Each is NULL until a part looks for one. */
  int64_t *faults[2];
  bool fault_unread; /* the device's may have changed since it was copied */

  /* About the running module. */
  bl_side side;
  int subset;
  const bl_column *outputs;
  size_t n_outputs;
  int64_t *counters;
  int64_t blamed; /* an event of the whole batch, or -1 */
};

/* The schema must not change afterwards. Release the batch even if this fails. */
BL_MUST_USE bl_status bl_batch_init(bl_batch *batch, const bl_schema *schema, const bl_stream *host,
                                    const bl_stream *device, bl_error *error);
/* Waits for the batch's enqueued work, and frees its memory. */
BL_MUST_USE bl_status bl_batch_release(bl_batch *batch, bl_error *error);

/* Starts on new events. The batch must be empty. */
BL_MUST_USE bl_status bl_batch_begin(bl_batch *batch, int64_t n_events, bl_error *error);
/* Makes room for the numbers of a subset's events, which the caller fills in and counts. */
BL_MUST_USE bl_status bl_batch_add_subset(bl_batch *batch, int subset, int64_t **events,
                                          bl_error *error);
/* Makes room for a collection's offsets, which the caller fills in before using its blocks. */
BL_MUST_USE bl_status bl_batch_add_offsets(bl_batch *batch, int subset, int collection,
                                           int64_t **offsets, bl_error *error);
/* Once they are filled in: acquires the running module's outputs in that collection. */
BL_MUST_USE bl_status bl_batch_acquire_outputs(bl_batch *batch, int collection, bl_error *error);
/* Makes room for a column's validity, which the caller fills in. */
BL_MUST_USE bl_status bl_batch_add_valid(bl_batch *batch, bl_column column, bl_error *error);
/* For a nullable column, makes room and marks every value as present. */
BL_MUST_USE bl_status bl_batch_start_valid(bl_batch *batch, bl_column column, bl_error *error);
/* Forgets a column's validity if no value is missing, which spares its readers the work. */
void bl_batch_trim_valid(bl_batch *batch, bl_column column);
BL_MUST_USE bl_status bl_batch_acquire(bl_batch *batch, int block, bl_side side, bl_error *error);
void bl_batch_drop(bl_batch *batch, int block, bl_side side);
void bl_batch_drop_scratch(bl_batch *batch);
/* Gives all memory back to the pools. No enqueued work may be left. */
BL_MUST_USE bl_status bl_batch_empty(bl_batch *batch, bl_error *error);

/* Marks what the source has put in the batch. */
void bl_batch_hold_input(bl_batch *batch);
/* Gives back all that was added since, so that the steps can run again from the first. No enqueued
 * work may be left. */
void bl_batch_rewind(bl_batch *batch);
/* Gives all the batch's memory on the device back to its pool, once the steps are through. */
void bl_batch_leave_device(bl_batch *batch);

/* Memory that lasts until the batch is emptied. */
BL_MUST_USE bl_status bl_batch_keep(bl_batch *batch, bl_space space, size_t bytes, void **data,
                                    bl_error *error);
/* Scratch on the host, wherever the module runs. */
BL_MUST_USE bl_status bl_batch_host_scratch(bl_batch *batch, size_t bytes, void **data,
                                            bl_error *error);

/* ---- transfer.c ---- */

/* Enqueues one copy to the other side, of columns that lie one after the other in a lot. */
BL_MUST_USE bl_status bl_batch_transfer(bl_batch *batch, const bl_column *columns, size_t n,
                                        bl_side to, bl_error *error);
/* Enqueues a copy of the marks of each column that has any. */
BL_MUST_USE bl_status bl_batch_transfer_marks(bl_batch *batch, const bl_column *columns, size_t n,
                                              bl_side to, bl_error *error);
/* Enqueues a copy of some of the device's memory to pinned memory that the batch keeps. */
BL_MUST_USE bl_status bl_batch_download(bl_batch *batch, const void *from, size_t bytes,
                                        void **host, bl_error *error);
/* Marks the work enqueued so far, and waits for it. */
BL_MUST_USE bl_status bl_batch_mark(bl_batch *batch, bl_error *error);
BL_MUST_USE bl_status bl_batch_await(bl_batch *batch, bl_error *error);
/* A column's offsets on the running part's side. They cross once a batch. */
BL_MUST_USE bl_status bl_part_offsets(bl_batch *batch, bl_column column, const int64_t **offsets,
                                      bl_error *error);

/* A part that checks values has its kernel lower the number at `where` to `base` plus a detail of
 * its choice, and asks for that detail in `resume`. `check` tells the job's checks apart. */
typedef struct bl_fault_sink {
  int64_t *where;
  int64_t base;
} bl_fault_sink;

BL_MUST_USE bl_status bl_part_watch(bl_batch *batch, int check, bl_fault_sink *sink,
                                    bl_error *error);
bool bl_part_fault(const bl_batch *batch, int check, int64_t *detail);

/* Integer number `i` of some on the running part's side, for a message. It waits for the device. */
BL_MUST_USE bl_status bl_part_peek(bl_batch *batch, void *data, bl_dtype dtype, int64_t i,
                                   int64_t *value, bl_error *error);

/* The number of the check on a column that its maker does, and of that for missing values. */
static inline int bl_check_of(bl_column column, bool missing) {
  return 2 * column + missing;
}

/* Where a column's marks are noted for the running part's side. */
static inline uint8_t **bl_part_valid(const bl_batch *batch, bl_column column) {
  uint8_t **all = batch->side == BL_HOST ? batch->valid : batch->device_valid;
  return &all[batch->schema->columns[column].origin];
}

/* Makes room for them there, which the part fills in. */
BL_MUST_USE bl_status bl_part_add_valid(bl_batch *batch, bl_column column, bl_error *error);

static inline int64_t bl_subset_rows(const bl_subset *subset, int collection) {
  return subset->offsets[collection][subset->n_events];
}

static inline int64_t bl_batch_rows(const bl_batch *batch, bl_column column) {
  const bl_column_def *def = &batch->schema->columns[column];
  return bl_subset_rows(&batch->subsets[def->subset], def->collection);
}

static inline char *bl_batch_data(const bl_batch *batch, bl_column column, bl_side side) {
  const bl_column_def *def = &batch->schema->columns[column];
  const bl_block_memory *block = &batch->blocks[def->block];
  return (char *)block->buffer[side]->data + (size_t)def->slot * block->pitch;
}

/* For a part of the planner's, on its side. */
#define BL_VALUES(type, batch, column) ((type *)bl_batch_data(batch, column, (batch)->side))
#define BL_SCRATCH(batch, items, count, error) \
  bl_batch_scratch(batch, (size_t)(count) * sizeof *(items), (void **)&(items), error)

#endif
