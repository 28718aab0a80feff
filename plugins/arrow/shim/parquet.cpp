#include "parquet.h"

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/column_writer.h>
#include <parquet/encoding.h>
#include <parquet/file_reader.h>
#include <parquet/file_writer.h>

#include "guard.hpp"

using arrow::Status;
using bl::DAMAGED;

struct bl_parquet_file {
  std::unique_ptr<parquet::ParquetFileReader> reader;
};

struct bl_parquet_chunk {
  std::shared_ptr<parquet::ColumnReader> reader;
};

namespace {

bl_dtype stored_dtype(const parquet::ColumnDescriptor &column) {
  switch (column.physical_type()) {
  case parquet::Type::BOOLEAN: return BL_BOOL;
  case parquet::Type::INT32: return BL_I32;
  case parquet::Type::INT64: return BL_I64;
  case parquet::Type::FLOAT: return BL_F32;
  case parquet::Type::DOUBLE: return BL_F64;
  case parquet::Type::FIXED_LEN_BYTE_ARRAY:
    return column.type_length() == 2 ? BL_F16 : BL_ANY_DTYPE;
  default: return BL_ANY_DTYPE;
  }
}

parquet::Encoding::type encoding_of(bl_dtype stored) {
  if (stored == BL_BOOL) return parquet::Encoding::PLAIN;
  return stored >= BL_F16 ? parquet::Encoding::BYTE_STREAM_SPLIT
                          : parquet::Encoding::DELTA_BINARY_PACKED;
}

Status reserve(bl_scratch *to, size_t size) {
  bl_error error;
  if (bl_scratch_reserve(to, size, BL_ERR_OUTPUT, &error) == BL_OK) return Status::OK();
  return Status::OutOfMemory(error.message);
}

} // namespace

bl_status bl_parquet_file_new(const char *path, bl_parquet_file **file, bl_parquet_footer *footer,
                              ArrowSchema *schema, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, "the file is damaged: its footer", error, [&] {
    parquet::ReaderProperties properties(bl::pool());
    properties.enable_buffered_stream(); // a page at a time, not a whole chunk
    properties.set_page_checksum_verification(true);
    ARROW_ASSIGN_OR_RAISE(auto input, arrow::io::ReadableFile::Open(path, bl::pool()));
    *file = new bl_parquet_file{parquet::ParquetFileReader::Open(input, properties)};
    auto facts = (*file)->reader->metadata();
    *footer = {facts->num_rows(), facts->num_row_groups(), facts->num_columns()};
    std::shared_ptr<arrow::Schema> found;
    ARROW_RETURN_NOT_OK(parquet::arrow::FromParquetSchema(
        facts->schema(), parquet::ArrowReaderProperties(), facts->key_value_metadata(), &found));
    return arrow::ExportSchema(*found->WithMetadata(facts->key_value_metadata()), schema);
  });
}

void bl_parquet_file_free(bl_parquet_file *file) {
  delete file;
}

bl_status bl_parquet_group_events(const bl_parquet_file *file, int group, int64_t *n_events,
                                  bl_error *error) {
  return bl::guard(BL_ERR_INPUT, DAMAGED, error, [&] {
    *n_events = file->reader->metadata()->RowGroup(group)->num_rows();
    return Status::OK();
  });
}

bl_status bl_parquet_chunk_new(const bl_parquet_file *file, int group, int column,
                               bl_parquet_chunk **chunk, bl_parquet_layout *layout,
                               bl_error *error) {
  return bl::guard(BL_ERR_INPUT, DAMAGED, error, [&] {
    auto rows = file->reader->RowGroup(group);
    *chunk = new bl_parquet_chunk{rows->Column(column)};
    const parquet::ColumnDescriptor &type = *(*chunk)->reader->descr();
    *layout = {stored_dtype(type), type.max_definition_level(), type.max_repetition_level(),
               rows->metadata()->ColumnChunk(column)->num_values()};
    return Status::OK();
  });
}

bl_status bl_parquet_chunk_read(bl_parquet_chunk *chunk, int64_t *n_levels, int16_t *definitions,
                                int16_t *repetitions, int64_t *n_values, void *values,
                                bl_error *error) {
  auto read = [&]<typename Type>(Type) {
    auto *reader = static_cast<parquet::TypedColumnReader<Type> *>(chunk->reader.get());
    *n_values = 0;
    *n_levels = reader->ReadBatch(*n_levels, definitions, repetitions,
                                  static_cast<typename Type::c_type *>(values), n_values);
    return Status::OK();
  };
  return bl::guard(BL_ERR_INPUT, DAMAGED, error, [&] {
    switch (chunk->reader->type()) {
    case parquet::Type::BOOLEAN: return read(parquet::BooleanType());
    case parquet::Type::INT32: return read(parquet::Int32Type());
    case parquet::Type::INT64: return read(parquet::Int64Type());
    case parquet::Type::FLOAT: return read(parquet::FloatType());
    case parquet::Type::DOUBLE: return read(parquet::DoubleType());
    case parquet::Type::FIXED_LEN_BYTE_ARRAY: return read(parquet::FLBAType());
    default: return Status::TypeError("not a column of numbers");
    }
  });
}

void bl_parquet_chunk_free(bl_parquet_chunk *chunk) {
  delete chunk;
}

bl_status bl_parquet_encode_levels(const int16_t *levels, int count, int max, bl_scratch *to,
                                   size_t *size, bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot encode", error, [&] {
    const int room =
        parquet::LevelEncoder::MaxBufferSize(parquet::Encoding::RLE, int16_t(max), count);
    ARROW_RETURN_NOT_OK(reserve(to, sizeof(int32_t) + room));
    parquet::LevelEncoder encoder;
    encoder.Init(parquet::Encoding::RLE, int16_t(max), count, to->bytes + sizeof(int32_t), room);
    if (encoder.Encode(count, levels) != count) return Status::CapacityError("no room");
    const int32_t length = encoder.len();
    std::memcpy(to->bytes, &length, sizeof length);
    *size = sizeof length + length;
    return Status::OK();
  });
}

bl_status bl_parquet_encode_values(bl_dtype stored, const void *values, int count, bl_scratch *to,
                                   size_t *end, bl_error *error) {
  auto encode = [&]<typename Type>(Type) {
    auto node = parquet::schema::PrimitiveNode::Make("", parquet::Repetition::REQUIRED,
                                                     Type::type_num, parquet::ConvertedType::NONE,
                                                     int(bl_dtype_size(stored)));
    const parquet::ColumnDescriptor column(node, 0, 0);
    auto encoder = parquet::MakeTypedEncoder<Type>(encoding_of(stored), false, &column, bl::pool());
    encoder->Put(static_cast<const typename Type::c_type *>(values), count);
    auto bytes = encoder->FlushValues();
    ARROW_RETURN_NOT_OK(reserve(to, *end + bytes->size()));
    std::copy_n(bytes->data(), bytes->size(), to->bytes + *end);
    *end += bytes->size();
    return Status::OK();
  };
  return bl::guard(BL_ERR_OUTPUT, "cannot encode", error, [&] {
    switch (stored) {
    case BL_BOOL: return encode(parquet::BooleanType());
    case BL_I32: return encode(parquet::Int32Type());
    case BL_I64: return encode(parquet::Int64Type());
    case BL_F16: return encode(parquet::FLBAType());
    case BL_F32: return encode(parquet::FloatType());
    case BL_F64: return encode(parquet::DoubleType());
    default: return Status::TypeError("not a stored type");
    }
  });
}

struct bl_parquet_output {
  std::shared_ptr<parquet::SchemaDescriptor> columns;
  std::unique_ptr<parquet::FileMetaDataBuilder> footer;
  std::shared_ptr<arrow::io::OutputStream> stream;
  parquet::RowGroupMetaDataBuilder *group = nullptr;
  int64_t plain_size = 0; // of that

  parquet::ColumnChunkMetaDataBuilder *next_chunk() {
    if (!group) group = footer->AppendRowGroup();
    return group->NextColumnChunk();
  }
};

bl_status bl_parquet_output_new(const char *path, const ArrowSchema *schema,
                                bl_parquet_output **output, bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot create", error, [&] {
    bl_parquet_output *self = *output = new bl_parquet_output;
    ArrowSchema lent = bl::lend(schema);
    ARROW_ASSIGN_OR_RAISE(auto fields, arrow::ImportSchema(&lent));
    auto properties =
        parquet::WriterProperties::Builder().compression(arrow::Compression::ZSTD)->build();
    ARROW_RETURN_NOT_OK(parquet::arrow::ToParquetSchema(fields.get(), *properties, &self->columns));
    self->footer = parquet::FileMetaDataBuilder::Make(self->columns.get(), properties);
    ARROW_ASSIGN_OR_RAISE(self->stream, arrow::io::FileOutputStream::Open(path));
    return self->stream->Write(parquet::kParquetMagic, sizeof parquet::kParquetMagic);
  });
}

bl_status bl_parquet_output_write(bl_parquet_output *output, const bl_parquet_body *bodies,
                                  size_t n_bodies, bl_chunk *chunk, bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    auto *facts = output->next_chunk();
    ARROW_ASSIGN_OR_RAISE(chunk->position, output->stream->Tell());
    auto pages = parquet::PageWriter::Open(output->stream, arrow::Compression::ZSTD, facts, -1, -1,
                                           bl::pool(), false, nullptr, nullptr,
                                           /*page_write_checksum_enabled=*/true);
    for (const bl_parquet_body *body = bodies; body < bodies + n_bodies; body++) {
      chunk->count += body->n_levels;
      chunk->facts[0] += pages->WriteDataPage(
          parquet::DataPageV1(arrow::Buffer::Wrap(body->memory.bytes, body->size), body->n_levels,
                              encoding_of(stored_dtype(*facts->descr())), parquet::Encoding::RLE,
                              parquet::Encoding::RLE, int64_t(body->plain_size)));
    }
    pages->Close(false, false);
    chunk->size = facts->total_compressed_size();
    chunk->facts[1] = int64_t(n_bodies);
    output->plain_size += chunk->facts[0];
    return Status::OK();
  });
}

bl_status bl_parquet_output_put(bl_parquet_output *output, bl_chunk *chunk, const uint8_t *bytes,
                                bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    auto *facts = output->next_chunk();
    ARROW_ASSIGN_OR_RAISE(chunk->position, output->stream->Tell());
    facts->Finish(chunk->count, 0, -1, chunk->position, chunk->size, chunk->facts[0], false, false,
                  {}, {{encoding_of(stored_dtype(*facts->descr())), int32_t(chunk->facts[1])}});
    output->plain_size += chunk->facts[0];
    return output->stream->Write(bytes, chunk->size);
  });
}

bl_status bl_parquet_output_end_group(bl_parquet_output *output, int64_t n_events,
                                      bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    output->group->set_num_rows(n_events);
    std::exchange(output->group, nullptr)->Finish(std::exchange(output->plain_size, 0));
    return Status::OK();
  });
}

bl_status bl_parquet_output_list(const bl_parquet_output *output, const char *path,
                                 bl_chunks *chunks, bl_error *error) {
  return bl::guard(BL_ERR_INPUT, "cannot be merged", error, [&] {
    auto footer = parquet::ParquetFileReader::OpenFile(path)->metadata();
    if (!footer->schema()->Equals(*output->columns)) return Status::Invalid(BL_REWRITTEN);
    for (int g = 0; g < footer->num_row_groups(); g++) {
      auto group = footer->RowGroup(g);
      if (group->num_rows() == 0) continue;
      for (int c = 0; c < group->num_columns(); c++) {
        auto chunk = group->ColumnChunk(c);
        const auto &pages = chunk->encoding_stats();
        if (chunk->compression() != arrow::Compression::ZSTD || pages.size() != 1 ||
            pages[0].encoding != encoding_of(stored_dtype(*output->columns->Column(c)))) {
          return Status::Invalid(BL_REWRITTEN);
        }
        bl_chunks_add(chunks, {c,
                               chunk->data_page_offset(),
                               chunk->total_compressed_size(),
                               chunk->num_values(),
                               {chunk->total_uncompressed_size(), pages[0].count}});
      }
      bl_chunks_end_group(chunks, group->num_rows());
    }
    return Status::OK();
  });
}

bl_status bl_parquet_output_finish(bl_parquet_output *output, const ArrowSchema *schema,
                                   bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot write", error, [&] {
    ArrowSchema lent = bl::lend(schema);
    ARROW_ASSIGN_OR_RAISE(auto fields, arrow::ImportSchema(&lent));
    // Readers learn from the Arrow schema which lists are large, and which of a fixed size.
    auto pairs = fields->metadata() ? fields->metadata()->Copy()
                                    : std::make_shared<arrow::KeyValueMetadata>();
    ARROW_ASSIGN_OR_RAISE(auto serialised, arrow::ipc::SerializeSchema(*fields, bl::pool()));
    pairs->Append("ARROW:schema", arrow::util::base64_encode(std::string_view(*serialised)));
    parquet::WriteFileMetaData(*output->footer->Finish(pairs), output->stream.get());
    return output->stream->Close();
  });
}

void bl_parquet_output_free(bl_parquet_output *output) {
  delete output;
}
