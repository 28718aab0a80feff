/* A program on a device. Its instructions become the tasks of device/work.h, and a phase of them
 * one launch: a run of row-wise instructions goes tile by tile with its inner terms on the chip,
 * and a phase for each event goes event by event. Any other instruction is a launch of its own. */
#ifndef BEAMLET_RUNTIME_DEVICE_H
#define BEAMLET_RUNTIME_DEVICE_H

#include "beamlet/device/work.h"
#include "runtime/runner.h"

/* ---- device.c ---- */

/* Whether its constants and runners are on a device. A nested program stays on the host. */
static inline bool bl_is_on_device(const bl_program *program) {
  return program->kernels->enqueue && !program->nested;
}

/* After lifting: fills in what bl_program_info says about a device. */
void bl_device_describe(bl_program *program);
/* After the memory plan: moves the constants to the device. */
BL_MUST_USE bl_status bl_device_load(bl_program *program, bl_error *error);
void bl_device_unload(bl_program *program);

/* ---- tiles.c ---- */

/* factor * symbol + extra. */
typedef struct bl_linear_size {
  int64_t factor, extra;
  int symbol;
} bl_linear_size;

/* False unless it is a number, or grows with one symbol in a way that a task can hold. */
bool bl_size_linear(const bl_size *size, bl_linear_size *line);
/* Whether an instruction is the same for all segments, but for sizes that follow their rows. */
bool bl_suits_segments(const bl_program *program, const bl_instruction *in);
bool bl_suits_tiles(const bl_program *program, const bl_instruction *in);
/* Before the memory plan: finds the runs that go by tiles, and gives their local terms a place. */
void bl_find_tiles(bl_program *program);
/* Gives the frame the sizes with which a tile of so many rows lies on the chip. */
void bl_frame_tile(bl_frame *frame, int64_t rows);

/* ---- segments.c ---- */

/* Enqueues a `segmented` phase, for the chunk that starts at event `first`. */
BL_MUST_USE bl_status bl_run_segments(bl_runner *runner, const bl_phase *phase, int64_t first,
                                      bl_error *error);

/* For BL_GIVE_SIZE, but for the result's data. */
static inline bl_launch bl_size_launch(int64_t size, int64_t number) {
  return (bl_launch){
      .n_operands = 2,
      .rank = 2,
      .loop = {1, 1},
      .operands = {{.dtype = BL_I64, .size = sizeof size}, {.shape = {size, number}}}};
}

/* ---- queue.c ---- */

/* Gives room for work with up to so many tasks. bl_queue_add must come next, or nothing. */
BL_MUST_USE bl_status bl_queue_reserve(bl_runner *runner, int n_tasks, bl_work **work,
                                       bl_error *error);
void bl_queue_add(bl_runner *runner, bl_work *work);
/* Hands all that was added to the device. */
BL_MUST_USE bl_status bl_queue_flush(bl_runner *runner, bl_error *error);
/* Also waits for it, and fails if it has had a fault. */
BL_MUST_USE bl_status bl_queue_wait(bl_runner *runner, bl_error *error);
/* Ends a call. */
BL_MUST_USE bl_status bl_queue_finish(bl_runner *runner, bl_error *error);
/* Enqueues an instruction alone, or runs it on the host if the runner has no batch. */
BL_MUST_USE bl_status bl_queue_launch(bl_runner *runner, size_t place, const bl_launch *launch,
                                      bl_error *error);

/* ---- calls.c ---- */

BL_MUST_USE bl_status bl_run_call(bl_runner *runner, const bl_frame *frame, size_t place,
                                  bl_error *error);

#endif
