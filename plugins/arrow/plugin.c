/* Parquet and Arrow IPC files. */
#include "formats.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as files hold them");

static const bl_format PARQUET = {"parquet", bl_parquet_reader_new, bl_parquet_writer_new, NULL};
static const bl_format ARROW = {"arrow", bl_ipc_reader_new, bl_ipc_writer_new, NULL};
static const bl_format FEATHER = {"feather", bl_ipc_reader_new, bl_ipc_writer_new, NULL};

BL_PLUGIN({BL_FORMAT, &PARQUET}, {BL_FORMAT, &ARROW}, {BL_FORMAT, &FEATHER});
