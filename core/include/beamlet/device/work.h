/* What the graph runtime asks of a device: a list of tasks, each one of the kernels of primitive.h,
 * which a single launch interprets. tasks.h has the code that a thread runs. */
#ifndef BEAMLET_DEVICE_WORK_H
#define BEAMLET_DEVICE_WORK_H

#include "beamlet/portable.h"
#include "beamlet/primitive.h"

enum {
  BL_BLOCK_THREADS = 128,
  BL_CHIP_BYTES = 48 << 10, /* the most shared memory that a block takes */
  BL_PANEL = 32,            /* bl_kernels.lanes, and the rows that share a panel of weights */
  BL_MAX_AXES = 8           /* symbols that can differ between segments */
};

typedef enum bl_division {
  BL_UNDIVIDED, /* one task, which all blocks share */
  /* A block takes one *segment* through all tasks, with a barrier after each. */
  BL_BY_TILE,
  BL_BY_EVENT
} bl_division;

/* A negative size in a task stands for factor * rows + extra, or 0 if that is less, where `rows`
 * are the segment's along an axis. Both numbers must be within BL_SIZE_LIMIT of 0. */
enum { BL_SIZE_LIMIT = 1 << 28 };

BL_INLINE int64_t bl_size_by_rows(int64_t factor, int axis, int64_t extra) {
  return -((factor * 2 * BL_SIZE_LIMIT + BL_SIZE_LIMIT + extra) * BL_MAX_AXES + axis);
}

/* Where an operand is for the segment at hand: `bytes` from its `data`, times the number given. */
typedef enum bl_origin_kind {
  BL_AFTER_SEGMENTS, /* the segments before it */
  BL_AFTER_ROWS,     /* their rows along `axis` */
  BL_AFTER_BLOCKS,   /* the blocks before the one that has it */
  BL_ON_CHIP /* or `bytes` into shared memory, with the tile's rows innermost, and aligned */
} bl_origin_kind;

typedef struct bl_origin {
  bl_origin_kind kind;
  int axis;
  int64_t bytes;
} bl_origin;

/* A kernel that only a device has: y = operand 1's first size, plus the plain number that stands
 * in place of its second. */
#define BL_GIVE_SIZE BL_KERNEL_COUNT

typedef struct bl_task {
  bl_primitive primitive;
  bl_launch launch; /* but for its `primitive` */
  bl_origin origins[BL_MAX_OPERANDS];
  int64_t place; /* in the program */
} bl_task;

typedef enum bl_fault_kind {
  BL_BAD_INDEX,    /* the index, and the size */
  BL_ZERO_DIVISOR, /* of an integer */
  BL_NO_VALUES,    /* the operator */
  BL_FEW_VALUES,   /* how many to pick, and of how many */
  BL_OTHER_LENGTHS
} bl_fault_kind;

/* The first failure. All later work still runs, and stays within its operands. */
typedef struct bl_fault {
  unsigned long long count;
  int64_t kind, place, numbers[2];
} bl_fault;

/* Its tasks follow it in memory. */
typedef struct bl_work {
  bl_division division;
  bl_precision precision;
  int n_tasks, n_blocks;
  int chip_bytes;
  unsigned needs; /* if not 0, an event with no rows along any of these axes is left out */
  int64_t n_segments;
  int64_t tile, rows;                  /* of one tile, and of all */
  const int64_t *offsets[BL_MAX_AXES]; /* of the events, from any start */
  bl_fault *fault;                     /* NULL if no task can have one */
} bl_work;

BL_INLINE bl_task *bl_tasks_of(const bl_work *work) {
  return (bl_task *)(work + 1);
}

BL_INLINE size_t bl_work_bytes(int n_tasks) {
  return sizeof(bl_work) + (size_t)n_tasks * sizeof(bl_task);
}

/* Runs work on the host's memory, as blocks of so many threads would. */
BL_API void bl_work_run_on_host(const bl_work *work, int threads);

#endif
