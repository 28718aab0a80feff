/* How the threads that share a task find their parts of it. */
#ifndef BEAMLET_DEVICE_TEAM_H
#define BEAMLET_DEVICE_TEAM_H

#include "beamlet/device/work.h"

#ifdef BL_GPU_COMPILER
#define BL_UNROLLED _Pragma("unroll")
#define BL_UNROLLED_4 _Pragma("unroll 4")
#define BL_ROLLED _Pragma("unroll 1")
#else
#define BL_ROLLED
#define BL_UNROLLED
#define BL_UNROLLED_4
#endif

/* Neighbours, which one instruction moves. */
typedef struct __attribute__((aligned(16))) bl_four {
  float v[4];
} bl_four;

typedef struct bl_team {
  const bl_work *work;
  const bl_task *task;
  char *chip;
  int64_t block, segment;
  int64_t thread, threads;
} bl_team;

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define BL_EACH_ITEM(item, team, count)                                      \
  BL_ROLLED for (int64_t item = (team)->thread, end = (count); (item) < end; \
                 (item) += (team)->threads)

BL_INLINE int64_t bl_rows_before(const bl_team *team, int axis) {
  const bl_work *work = team->work;
  if (work->division == BL_BY_TILE) return team->segment * work->tile;
  return work->offsets[axis][team->segment] - work->offsets[axis][0];
}

BL_INLINE int64_t bl_rows_along(const bl_team *team, int axis) {
  const bl_work *work = team->work;
  if (work->division == BL_BY_EVENT)
    return work->offsets[axis][team->segment + 1] - work->offsets[axis][team->segment];
  int64_t left = work->rows - team->segment * work->tile;
  return left < work->tile ? left : work->tile;
}

BL_INLINE int64_t bl_size_here(const bl_team *team, int64_t size) {
  if (size >= 0) return size;
  uint64_t numbers = (uint64_t)-size / BL_MAX_AXES;
  uint64_t span = 2 * (uint64_t)BL_SIZE_LIMIT;
  size = (int64_t)(numbers / span) * bl_rows_along(team, (int)((uint64_t)-size % BL_MAX_AXES)) +
         (int64_t)(numbers % span) - BL_SIZE_LIMIT;
  return size > 0 ? size : 0;
}

BL_INLINE int64_t bl_core_size(const bl_team *team, int operand, int dim) {
  return bl_size_here(team, team->task->launch.operands[operand].shape[dim]);
}

/* The turns of the loop, from dimension `first` outwards. */
BL_INLINE int64_t bl_turns(const bl_team *team, int first) {
  int64_t turns = 1;
  BL_ROLLED
  for (int d = first; d < team->task->launch.rank; d++)
    turns *= bl_size_here(team, team->task->launch.loop[d]);
  return turns;
}

BL_INLINE char *bl_start_of(const bl_team *team, int operand) {
  const bl_origin *origin = &team->task->origins[operand];
  if (origin->kind == BL_ON_CHIP) return team->chip + origin->bytes;
  char *data = team->task->launch.operands[operand].data;
  int64_t before = origin->kind == BL_AFTER_ROWS     ? bl_rows_before(team, origin->axis)
                   : origin->kind == BL_AFTER_BLOCKS ? team->block
                                                     : team->segment;
  return data ? data + before * origin->bytes : data;
}

/* Takes the lowest digit off a number whose digits have different bases. */
BL_INLINE int64_t bl_digit(int64_t *number, int64_t base) {
  int64_t rest = *number / base;
  int64_t digit = *number - rest * base;
  *number = rest;
  return digit;
}

/* Points `at` to the cores of `n` operands, for the turn that the lowest digits of `item` give,
 * from dimension `first` on. Returns the other digits. An operand that is left out stays NULL. */
BL_INLINE int64_t bl_locate(const bl_team *team, int first, int64_t item, int n, char **at) {
  const bl_launch *launch = &team->task->launch;
  BL_UNROLLED
  for (int o = 0; o < n; o++) at[o] = bl_start_of(team, o);
  BL_ROLLED
  for (int d = first; d < launch->rank; d++) {
    if (launch->loop[d] == 1) continue;
    int64_t index = bl_digit(&item, bl_size_here(team, launch->loop[d]));
    BL_UNROLLED
    for (int o = 0; o < n; o++) {
      if (at[o]) at[o] += index * launch->operands[o].loop[d] * launch->operands[o].size;
    }
  }
  return item;
}

BL_INLINE void bl_report(const bl_team *team, bl_fault_kind kind, int64_t a, int64_t b) {
  bl_fault *fault = team->work->fault;
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  if (atomicAdd(&fault->count, 1ULL) != 0) return;
#else
  if (fault->count++ != 0) return;
#endif
  fault->kind = kind;
  fault->place = team->task->place;
  fault->numbers[0] = a;
  fault->numbers[1] = b;
}

#endif
