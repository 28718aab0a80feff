/* The readers and writers that this plugin offers. */
#ifndef BEAMLET_ARROW_FORMATS_H
#define BEAMLET_ARROW_FORMATS_H

#include "beamlet/format.h"

bl_status bl_parquet_reader_new(const char *path, bl_reader **reader, bl_error *error);
bl_status bl_parquet_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error);
bl_status bl_ipc_reader_new(const char *path, bl_reader **reader, bl_error *error);
bl_status bl_ipc_writer_new(const bl_writer_spec *spec, bl_writer **writer, bl_error *error);

#endif
