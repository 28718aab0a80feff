#include "arrow.h"

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/buffered.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/compression.h>
#include <arrow/util/crc32.h>

#include <cstdio>

#include "guard.hpp"

using arrow::Status;

bl_label bl_arrow_type_label(const ArrowSchema *field) {
  bl_label label = {"unknown"};
  bl_error ignored;
  bl::guard(BL_ERR_INPUT, "", &ignored, [&] {
    ArrowSchema lent = bl::lend(field);
    ARROW_ASSIGN_OR_RAISE(auto type, arrow::ImportType(&lent));
    std::snprintf(label.text, sizeof label.text, "%s", type->ToString().c_str());
    return Status::OK();
  });
  return label;
}

bl_status bl_arrow_ipc_schema(const uint8_t *bytes, size_t size, bool is_footer,
                              ArrowSchema *schema, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, "the file is damaged: its schema", error, [&] {
    arrow::io::BufferReader input(arrow::Buffer::Wrap(bytes, size));
    if (is_footer) {
      auto options = arrow::ipc::IpcReadOptions::Defaults();
      options.use_threads = false;
      ARROW_ASSIGN_OR_RAISE(auto file, arrow::ipc::RecordBatchFileReader::Open(&input, options));
      return arrow::ExportSchema(*file->schema(), schema);
    }
    arrow::ipc::DictionaryMemo dictionaries;
    ARROW_ASSIGN_OR_RAISE(auto found, arrow::ipc::ReadSchema(&input, &dictionaries));
    return arrow::ExportSchema(*found, schema);
  });
}

bl_status bl_arrow_decompress(bool zstd, const uint8_t *from, size_t from_size, uint8_t *to,
                              size_t *to_size, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, "the file is damaged", error, [&] {
    auto kind = zstd ? arrow::Compression::ZSTD : arrow::Compression::LZ4_FRAME;
    ARROW_ASSIGN_OR_RAISE(auto codec, arrow::util::Codec::Create(kind));
    ARROW_ASSIGN_OR_RAISE(*to_size,
                          codec->Decompress(int64_t(from_size), from, int64_t(*to_size), to));
    return Status::OK();
  });
}

bl_status bl_arrow_compress(const uint8_t *from, const size_t *part_sizes, size_t n_parts,
                            uint8_t *to, size_t *to_size, bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot compress", error, [&] {
    ARROW_ASSIGN_OR_RAISE(auto codec, arrow::util::Codec::Create(arrow::Compression::ZSTD, 1));
    ARROW_ASSIGN_OR_RAISE(auto frame, codec->MakeCompressor());
    const auto room = int64_t(*to_size);
    int64_t used = 0;
    bool fits = true;
    for (size_t p = 0; p < n_parts; from += part_sizes[p++]) {
      const auto size = int64_t(part_sizes[p]);
      ARROW_ASSIGN_OR_RAISE(auto part, frame->Compress(size, from, room - used, to + used));
      used += part.bytes_written;
      ARROW_ASSIGN_OR_RAISE(auto flush, frame->Flush(room - used, to + used));
      used += flush.bytes_written;
      fits = fits && part.bytes_read == size && !flush.should_retry;
    }
    ARROW_ASSIGN_OR_RAISE(auto end, frame->End(room - used, to + used));
    *to_size = size_t(used + end.bytes_written);
    return fits && !end.should_retry ? Status::OK() : Status::CapacityError("no room");
  });
}

uint32_t bl_arrow_crc32(const uint8_t *bytes, size_t size) {
  return arrow::internal::crc32(0, bytes, size);
}

struct bl_ipc_output {
  std::shared_ptr<arrow::Schema> schema;
  std::shared_ptr<arrow::io::OutputStream> stream;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer;
};

bl_status bl_ipc_output_new(const char *path, const ArrowSchema *schema, bl_ipc_output **output,
                            bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot create", error, [&] {
    bl_ipc_output *self = *output = new bl_ipc_output;
    ArrowSchema lent = bl::lend(schema);
    ARROW_ASSIGN_OR_RAISE(self->schema, arrow::ImportSchema(&lent));
    ARROW_ASSIGN_OR_RAISE(auto file, arrow::io::FileOutputStream::Open(path));
    ARROW_ASSIGN_OR_RAISE(self->stream,
                          arrow::io::BufferedOutputStream::Create(1 << 16, bl::pool(), file));
    auto options = arrow::ipc::IpcWriteOptions::Defaults();
    options.use_threads = false;
    options.memory_pool = bl::pool();
    return arrow::ipc::MakeFileWriter(self->stream, self->schema, options).Value(&self->writer);
  });
}

bl_status bl_ipc_output_write(bl_ipc_output *output, const ArrowArray *batch, bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    ArrowArray lent = bl::lend(batch);
    ARROW_ASSIGN_OR_RAISE(auto imported, arrow::ImportRecordBatch(&lent, output->schema));
    return output->writer->WriteRecordBatch(*imported);
  });
}

bl_status bl_ipc_output_finish(bl_ipc_output *output, bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    ARROW_RETURN_NOT_OK(output->writer->Close());
    return output->stream->Close();
  });
}

void bl_ipc_output_free(bl_ipc_output *output) {
  // Left to its destructor, the stream would try to write again, and log the failure.
  bl_error ignored;
  if (output && output->stream) {
    bl::guard(BL_ERR_OUTPUT, "", &ignored, [&] { return output->stream->Abort(); });
  }
  delete output;
}
