/* Parquet and Arrow IPC files. */
#include <stdlib.h>

#include "formats.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as files hold them");

/* Arrow's jemalloc starts a thread as it is loaded, even if nothing ever allocates from it, and
 * only this variable stops that. `-z initfirst` makes this run in time. */
__attribute__((constructor)) static void forbid_background_thread(void) {
  setenv("JE_ARROW_MALLOC_CONF", "background_thread:false", 0);
}

static const bl_format PARQUET = {"parquet", bl_parquet_reader_new, bl_parquet_writer_new, NULL};
static const bl_format ARROW = {"arrow", bl_ipc_reader_new, bl_ipc_writer_new, NULL};
static const bl_format FEATHER = {"feather", bl_ipc_reader_new, bl_ipc_writer_new, NULL};

BL_PLUGIN({BL_FORMAT, &PARQUET}, {BL_FORMAT, &ARROW}, {BL_FORMAT, &FEATHER});
