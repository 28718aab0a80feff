/* An input file: what kind it is, and a view of its bytes. */
#ifndef BEAMLET_COMMON_INFILE_H
#define BEAMLET_COMMON_INFILE_H

#include <stddef.h>
#include <stdint.h>

#include "beamlet/status.h"

#define BL_DAMAGED(error, ...) BL_FAIL(error, BL_ERR_INPUT, "the file is damaged: " __VA_ARGS__)

typedef enum bl_infile_kind {
  BL_INFILE_PARQUET = 1,
  BL_INFILE_IPC_FILE = 2,
  BL_INFILE_IPC_STREAM = 4,
  BL_INFILE_ROOT = 8
} bl_infile_kind;

typedef struct bl_infile {
  int descriptor;
  int64_t size;
  bl_infile_kind kind;
  uint8_t *bytes; /* read-only, once mapped */
} bl_infile;

/* Opens a file that begins and ends like one of `kinds`. Release it even after a failure. */
BL_MUST_USE bl_status bl_infile_init(bl_infile *input, const char *path, unsigned kinds,
                                     bl_error *error);
void bl_infile_release(bl_infile *input);
/* On any thread. */
BL_MUST_USE bl_status bl_infile_read(const bl_infile *input, int64_t position, size_t size,
                                     uint8_t *bytes, bl_error *error);
/* Maps the file at `bytes`. Each later call keeps the address and the contents, and gives back the
 * memory of all pages that have been touched. */
BL_MUST_USE bl_status bl_infile_map(bl_infile *input, bl_error *error);

/* How many of `left` events to decode at once, where `n_events` of them decode to `bytes`. */
int64_t bl_infile_stride(int64_t left, int64_t n_events, double bytes);

#endif
