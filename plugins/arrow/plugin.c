/* Parquet and Arrow IPC files. */
#include "formats.h"
#include "gather.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as files hold them");

#define FORMAT(extension, kind)              \
  {.name = (extension),                      \
   .reader_new = bl_##kind##_reader_new,     \
   .writer_new = bl_##kind##_writer_new,     \
   .group_starts = bl_##kind##_group_starts, \
   BL_GATHER_MEMBERS}

static const bl_format PARQUET = FORMAT("parquet", parquet);
static const bl_format ARROW = FORMAT("arrow", ipc);
static const bl_format FEATHER = FORMAT("feather", ipc);

BL_PLUGIN({BL_FORMAT, &PARQUET}, {BL_FORMAT, &ARROW}, {BL_FORMAT, &FEATHER});
