#include "arrow.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/extension_type.h>
#include <arrow/io/buffered.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/compression.h>
#include <arrow/util/key_value_metadata.h>

#include <cstdio>

#include "../ipc_message.h"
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

namespace {

arrow::ipc::IpcReadOptions unthreaded() {
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  options.memory_pool = bl::pool();
  return options;
}

constexpr int64_t MAGIC_SIZE = 8;

// The next record batch, or null at the end.
arrow::Result<std::unique_ptr<arrow::ipc::Message>> next_batch(arrow::io::InputStream *from) {
  for (;;) {
    ARROW_ASSIGN_OR_RAISE(auto message, arrow::ipc::ReadMessage(from, bl::pool()));
    if (!message || message->type() == arrow::ipc::MessageType::RECORD_BATCH) return message;
  }
}

} // namespace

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

  std::vector<int64_t> positions{}; // of the record batches that were scanned
  std::shared_ptr<arrow::Schema> stored{};
  // The batch being unpacked, its buffers, and memory for them that is kept for the next.
  std::shared_ptr<arrow::RecordBatch> packed{};
  arrow::Compression::type codec{};
  std::vector<std::shared_ptr<arrow::Buffer> *> buffers{};
  std::vector<std::shared_ptr<arrow::Buffer>> memory{};

  // Lists the buffers on the paths, and makes other members null. False if it meets a dictionary.
  bool prune(arrow::ArrayData &data, const std::vector<const int *> &paths) {
    if (data.type->id() == arrow::Type::EXTENSION) {
      data.type = static_cast<const arrow::ExtensionType &>(*data.type).storage_type();
    }
    for (auto &buffer : data.buffers) {
      if (buffer && buffer->size()) buffers.push_back(&buffer);
    }
    arrow::FieldVector members = data.type->fields();
    for (size_t c = 0; c < data.child_data.size(); c++) {
      std::vector<const int *> inner;
      for (const int *path : paths) {
        if (*path == int(c)) inner.push_back(path + 1);
      }
      auto &child = data.child_data[c];
      if (inner.empty()) child = arrow::NullArray(child->length).data();
      if (!prune(*child, inner)) return false;
      members[c] = members[c]->WithType(child->type);
    }
    switch (data.type->id()) {
    case arrow::Type::STRUCT: data.type = arrow::struct_(members); break;
    case arrow::Type::LIST: data.type = arrow::list(members[0]); break;
    case arrow::Type::LARGE_LIST: data.type = arrow::large_list(members[0]); break;
    case arrow::Type::FIXED_SIZE_LIST:
      data.type = arrow::fixed_size_list(
          members[0], static_cast<const arrow::FixedSizeListType &>(*data.type).list_size());
      break;
    default:;
    }
    return data.type->id() != arrow::Type::DICTIONARY;
  }

  Status open() {
    next = 0;
    auto source = std::make_shared<arrow::io::BufferReader>(bytes);
    auto options = unthreaded();
    options.ensure_alignment = arrow::ipc::Alignment::kDataTypeSpecificAlignment;
    options.included_fields = fields;
    if (is_stream) return arrow::ipc::RecordBatchStreamReader::Open(source, options).Value(&stream);
    ARROW_ASSIGN_OR_RAISE(picked, arrow::ipc::RecordBatchFileReader::Open(source, options));
    options.memory_pool = &no_memory;
    options.included_fields.clear();
    return arrow::ipc::RecordBatchFileReader::Open(source, options).Value(&whole);
  }

  arrow::Result<std::shared_ptr<arrow::RecordBatch>> read(int index) {
    if (is_stream) return stream->Next();
    if (packed) return std::move(packed);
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
    ARROW_RETURN_NOT_OK(self->scanned.Seek(is_stream ? 0 : MAGIC_SIZE));
    *n_listed = is_stream ? 0 : self->picked->num_record_batches();
    if (!is_stream) {
      auto options = arrow::ipc::IpcReadOptions::Defaults();
      options.ensure_native_endian = false;
      ARROW_ASSIGN_OR_RAISE(auto reader,
                            arrow::ipc::RecordBatchFileReader::Open(&self->scanned, options));
      self->stored = reader->schema();
    }
    return arrow::ExportSchema(is_stream ? *self->stream->schema() : *self->picked->schema(),
                               schema);
  });
}

bl_status bl_ipc_input_scan(bl_ipc_input *input, int64_t *n_events, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, CUT_OR_DAMAGED, error, [&] {
    std::unique_ptr<arrow::ipc::Message> message;
    int64_t position = 0;
    do {
      position = *input->scanned.Tell();
      if (position == input->bytes->size()) return Status::Invalid("no end marker");
      ARROW_ASSIGN_OR_RAISE(message, arrow::ipc::ReadMessage(&input->scanned, bl::pool()));
    } while (message && message->type() != arrow::ipc::MessageType::RECORD_BATCH);
    if (!message) {
      *n_events = -1;
      bool is_last = *input->scanned.Tell() == input->bytes->size();
      return is_last ? Status::OK() : Status::Invalid("data follows the end marker");
    }
    // Given a schema without fields, Arrow decodes nothing.
    arrow::ipc::DictionaryMemo none;
    auto options = unthreaded();
    ARROW_ASSIGN_OR_RAISE(
        auto batch,
        arrow::ipc::ReadRecordBatch(*message, arrow::schema(arrow::FieldVector()), &none, options));
    input->positions.push_back(position);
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

bl_status bl_ipc_input_find(bl_ipc_input *input, const int *const *paths, size_t n_paths,
                            size_t *n_buffers, bl_error *error) {
  *n_buffers = 0;
  return bl::guard(BL_ERR_INPUT, bl::DAMAGED, error, [&] {
    if (input->is_stream || !input->stored->is_native_endian() ||
        int(input->positions.size()) != input->picked->num_record_batches()) {
      return Status::OK();
    }
    ARROW_RETURN_NOT_OK(input->scanned.Seek(input->positions.at(input->next)));
    ARROW_ASSIGN_OR_RAISE(auto message, arrow::ipc::ReadMessage(&input->scanned, bl::pool()));
    if (!message) return Status::Invalid("a record batch is gone");
    ARROW_ASSIGN_OR_RAISE(
        auto metadata, message->metadata()->CopySlice(0, message->metadata()->size(), bl::pool()));
    bl_ipc_codec codec = bl_ipc_take_codec(metadata->mutable_data());
    if (codec == BL_IPC_OTHER) return Status::OK();
    input->codec = codec == BL_IPC_LZ4 ? arrow::Compression::LZ4_FRAME : arrow::Compression::ZSTD;

    arrow::ipc::DictionaryMemo none;
    arrow::io::BufferReader body(message->body());
    auto options = unthreaded();
    options.included_fields = input->fields;
    auto found = arrow::ipc::ReadRecordBatch(*metadata, input->stored, &none, options, &body);
    if (!found.ok())
      return Status::OK(); // it has dictionaries, or reading it will say what is wrong
    arrow::ArrayData all(arrow::struct_((*found)->schema()->fields()), 0, {},
                         (*found)->column_data());
    input->buffers.clear();
    if (!input->prune(all, {paths, paths + n_paths}) || input->buffers.empty()) return Status::OK();
    input->packed = arrow::RecordBatch::Make(arrow::schema(all.type->fields()),
                                             (*found)->num_rows(), all.child_data);
    *n_buffers = input->buffers.size();
    input->memory.resize(*n_buffers);
    return Status::OK();
  });
}

bl_status bl_ipc_input_unpack(void *context, size_t index, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, bl::DAMAGED, error, [&] {
    auto *input = static_cast<bl_ipc_input *>(context);
    auto &buffer = *input->buffers[index], &memory = input->memory[index];
    int64_t size = 0; // comes first, and is -1 if the rest is not compressed
    ARROW_ASSIGN_OR_RAISE(auto rest, arrow::SliceBufferSafe(buffer, sizeof size));
    std::memcpy(&size, buffer->data(), sizeof size);
    buffer = rest;
    if (size == -1) return Status::OK();
    if (size < 0 || size > INT64_MAX / 2) return Status::Invalid("a buffer has an impossible size");
    if (!memory || memory->size() < size) {
      memory.reset();
      ARROW_ASSIGN_OR_RAISE(memory, arrow::AllocateBuffer(size + size / 8, bl::pool()));
    }
    ARROW_ASSIGN_OR_RAISE(auto codec, arrow::util::Codec::Create(input->codec));
    ARROW_ASSIGN_OR_RAISE(
        auto done, codec->Decompress(rest->size(), rest->data(), size, memory->mutable_data()));
    buffer = arrow::SliceBuffer(memory, 0, size);
    return done == size ? Status::OK() : Status::Invalid("a buffer is too short");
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

  Status write(const arrow::RecordBatch &batch, bl_chunk *chunk) {
    ARROW_ASSIGN_OR_RAISE(const int64_t before, stream->Tell());
    ARROW_RETURN_NOT_OK(writer->WriteRecordBatch(batch));
    ARROW_ASSIGN_OR_RAISE(const int64_t after, stream->Tell());
    chunk->position = std::max(before, MAGIC_SIZE);
    chunk->size = after - chunk->position;
    return stream->Flush();
  }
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

bl_status bl_ipc_output_write(bl_ipc_output *output, const ArrowArray *batch, bl_chunk *chunk,
                              bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    ArrowArray lent = bl::lend(batch);
    ARROW_ASSIGN_OR_RAISE(auto imported, arrow::ImportRecordBatch(&lent, output->schema));
    return output->write(*imported, chunk);
  });
}

bl_status bl_ipc_output_put(bl_ipc_output *output, bl_chunk *chunk, const uint8_t *bytes,
                            bl_error *error) {
  std::shared_ptr<arrow::RecordBatch> batch;
  BL_TRY(bl::guard(BL_ERR_INPUT, bl::DAMAGED, error, [&] {
    arrow::io::BufferReader from(arrow::Buffer::Wrap(bytes, chunk->size));
    ARROW_ASSIGN_OR_RAISE(auto message, next_batch(&from));
    if (!message) return Status::Invalid("a record batch is gone");
    arrow::ipc::DictionaryMemo none;
    ARROW_ASSIGN_OR_RAISE(
        batch, arrow::ipc::ReadRecordBatch(*message, output->schema, &none, unthreaded()));
    return batch->ValidateFull();
  }));
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error,
                   [&] { return output->write(*batch, chunk); });
}

bl_status bl_ipc_output_list(const bl_ipc_output *output, const char *path, bl_chunks *chunks,
                             bl_error *error) {
  return bl::guard(BL_ERR_INPUT, "cannot be merged", error, [&] {
    ARROW_ASSIGN_OR_RAISE(auto file,
                          arrow::io::MemoryMappedFile::Open(path, arrow::io::FileMode::READ));
    ARROW_ASSIGN_OR_RAISE(auto reader, arrow::ipc::RecordBatchFileReader::Open(file, unthreaded()));
    if (!reader->schema()->Equals(*output->schema)) return Status::Invalid(BL_REWRITTEN);
    ARROW_RETURN_NOT_OK(file->Seek(MAGIC_SIZE));
    for (int b = 0; b < reader->num_record_batches(); b++) {
      ARROW_ASSIGN_OR_RAISE(const int64_t before, file->Tell());
      ARROW_RETURN_NOT_OK(next_batch(file.get()));
      ARROW_ASSIGN_OR_RAISE(const int64_t after, file->Tell());
      bl_chunks_add(chunks, {0, before, after - before, 0, {}});
    }
    ARROW_ASSIGN_OR_RAISE(const int64_t n_events, reader->CountRows());
    bl_chunks_end_group(chunks, n_events);
    return Status::OK();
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
