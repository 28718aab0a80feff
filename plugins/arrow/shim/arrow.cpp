#include "arrow.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/buffered.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>

#include <cstdio>

#include "guard.hpp"

using arrow::Status;

constexpr const char *CUT_OR_DAMAGED = "the file is truncated or damaged";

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

struct bl_ipc_input {
  std::shared_ptr<arrow::Buffer> bytes;
  bool is_stream;
  arrow::io::BufferReader scanned{bytes};
  arrow::ProxyMemoryPool counted{bl::pool()};
  arrow::CappedMemoryPool no_memory{&counted, 0};

  std::vector<int> fields{};
  int next = 0;
  std::shared_ptr<arrow::RecordBatchReader> stream{};
  // With `included_fields`, Arrow's file reader copies them. Without, it copies nothing, but
  // decompresses every field. So `whole` is tried first, and has no memory to decompress into.
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> whole{}, picked{};

  Status open() {
    next = 0;
    auto source = std::make_shared<arrow::io::BufferReader>(bytes);
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
    options.memory_pool = bl::pool();
    options.included_fields = fields;
    if (is_stream) return arrow::ipc::RecordBatchStreamReader::Open(source, options).Value(&stream);
    ARROW_ASSIGN_OR_RAISE(picked, arrow::ipc::RecordBatchFileReader::Open(source, options));
    options.memory_pool = &no_memory;
    options.included_fields.clear();
    return arrow::ipc::RecordBatchFileReader::Open(source, options).Value(&whole);
  }

  arrow::Result<std::shared_ptr<arrow::RecordBatch>> read(int index) {
    if (is_stream) return stream->Next();
    if (whole) {
      auto batch = whole->ReadRecordBatch(index);
      if (batch.ok()) return (*batch)->SelectColumns(fields);
      whole.reset();
    }
    return picked->ReadRecordBatch(index);
  }
};

bl_status bl_ipc_input_new(const uint8_t *bytes, int64_t size, bool is_stream, bl_ipc_input **input,
                           ArrowSchema *schema, size_t *n_listed, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, CUT_OR_DAMAGED, error, [&] {
    bl_ipc_input *self = *input = new bl_ipc_input{arrow::Buffer::Wrap(bytes, size), is_stream};
    ARROW_RETURN_NOT_OK(self->open());
    ARROW_RETURN_NOT_OK(self->scanned.Seek(is_stream ? 0 : 8)); // past a file's magic
    *n_listed = is_stream ? 0 : self->picked->num_record_batches();
    return arrow::ExportSchema(is_stream ? *self->stream->schema() : *self->picked->schema(),
                               schema);
  });
}

bl_status bl_ipc_input_scan(bl_ipc_input *input, int64_t *n_events, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, CUT_OR_DAMAGED, error, [&] {
    std::unique_ptr<arrow::ipc::Message> message;
    do {
      if (*input->scanned.Tell() == input->bytes->size()) return Status::Invalid("no end marker");
      ARROW_ASSIGN_OR_RAISE(message, arrow::ipc::ReadMessage(&input->scanned, bl::pool()));
    } while (message && message->type() != arrow::ipc::MessageType::RECORD_BATCH);
    if (!message) {
      *n_events = -1;
      bool is_last = *input->scanned.Tell() == input->bytes->size();
      return is_last ? Status::OK() : Status::Invalid("data follows the end marker");
    }
    // Given a schema without fields, Arrow decodes nothing.
    arrow::ipc::DictionaryMemo none;
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.use_threads = false;
    ARROW_ASSIGN_OR_RAISE(
        auto batch,
        arrow::ipc::ReadRecordBatch(*message, arrow::schema(arrow::FieldVector()), &none, options));
    *n_events = batch->num_rows();
    return *n_events < 0 ? Status::Invalid("a record batch has a negative length") : Status::OK();
  });
}

bl_status bl_ipc_input_pick(bl_ipc_input *input, const int *fields, size_t n_fields,
                            bl_error *error) {
  return bl::guard(BL_ERR_INPUT, bl::DAMAGED, error, [&] {
    input->fields.assign(fields, fields + n_fields);
    return input->open();
  });
}

bl_status bl_ipc_input_read(bl_ipc_input *input, ArrowArray *batch, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, bl::DAMAGED, error, [&] {
    const int index = input->next++;
    if (!batch) return input->is_stream ? input->read(index).status() : Status::OK();
    ARROW_ASSIGN_OR_RAISE(auto found, input->read(index));
    if (!found) return Status::Invalid("the stream ends early");
    for (int c = 0; c < found->num_columns(); c++) {
      Status status = found->column(c)->ValidateFull();
      if (!status.ok()) return Status::Invalid(found->column_name(c), ": ", status.message());
    }
    ARROW_RETURN_NOT_OK(found->Validate()); // the columns' lengths
    return arrow::ExportRecordBatch(*found, batch);
  });
}

void bl_ipc_input_free(bl_ipc_input *input) {
  delete input;
}

struct bl_ipc_output {
  std::shared_ptr<arrow::KeyValueMetadata> pairs; // the schema's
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
    self->pairs = self->schema->metadata()->Copy();
    self->schema = self->schema->WithMetadata(self->pairs);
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

bl_status bl_ipc_output_finish(bl_ipc_output *output, const char *key, const char *value,
                               bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    ARROW_RETURN_NOT_OK(output->pairs->Set(key, value));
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
