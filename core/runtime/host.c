/* A device's kernels, compiled for the host. They fold its constants and run its sub-graphs, whose
 * weights are packed for them. */
#include "beamlet/device/tasks.h"

void bl_work_run_on_host(const bl_work *work, int threads) {
  _Alignas(16) char chip[work->chip_bytes + 1];
  for (int block = work->n_blocks; block-- > 0;) {
    memset(chip, 0xff, sizeof chip); /* NaN */
    bl_run_block(work, chip, block, threads);
  }
}
