/* Parquet and Arrow IPC files. */
#include "formats.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as files hold them");

static const bl_format PARQUET = {
    .name = "parquet", .reader_new = bl_parquet_reader_new, .writer_new = bl_parquet_writer_new};
static const bl_format ARROW = {
    .name = "arrow", .reader_new = bl_ipc_reader_new, .writer_new = bl_ipc_writer_new};
static const bl_format FEATHER = {
    .name = "feather", .reader_new = bl_ipc_reader_new, .writer_new = bl_ipc_writer_new};

BL_PLUGIN({BL_FORMAT, &PARQUET}, {BL_FORMAT, &ARROW}, {BL_FORMAT, &FEATHER});
