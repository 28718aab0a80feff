#include "parquet.h"

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>
#include <parquet/encoding.h>
#include <parquet/file_reader.h>
#include <parquet/file_writer.h>

#include "guard.hpp"

using arrow::Status;

struct bl_parquet_file {
  std::unique_ptr<parquet::ParquetFileReader> reader;
};

struct bl_parquet_chunk {
  std::shared_ptr<parquet::ColumnReader> reader;
};

namespace {

const char *const DAMAGED = "the file is damaged";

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

Status append(const arrow::Buffer &bytes, bl_scratch *to, size_t *end) {
  bl_error error;
  const auto size = size_t(bytes.size());
  if (bl_scratch_reserve(to, *end + size, BL_ERR_OUTPUT, &error) != BL_OK) {
    return Status::OutOfMemory(error.message);
  }
  std::memcpy(to->bytes + *end, bytes.data(), size);
  *end += size;
  return Status::OK();
}

template <typename Type>
std::shared_ptr<arrow::Buffer> delta(const void *values, int count) {
  auto encoder = parquet::MakeTypedEncoder<Type>(parquet::Encoding::DELTA_BINARY_PACKED, false,
                                                 nullptr, bl::pool());
  encoder->Put(static_cast<const typename Type::c_type *>(values), count);
  return encoder->FlushValues();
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

bl_status bl_parquet_delta(bool wide, const void *values, int count, bl_scratch *to, size_t *end,
                           bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot encode", error, [&] {
    auto encode = wide ? delta<parquet::Int64Type> : delta<parquet::Int32Type>;
    return append(*encode(values, count), to, end);
  });
}

bl_status bl_parquet_footer_write(const ArrowSchema *schema, const bl_parquet_entry *entries,
                                  size_t n_groups, bl_scratch *to, size_t *size, bl_error *error) {
  return bl::guard(BL_ERR_OUTPUT, "cannot make the footer", error, [&] {
    ArrowSchema lent = bl::lend(schema);
    ARROW_ASSIGN_OR_RAISE(auto fields, arrow::ImportSchema(&lent));
    auto properties =
        parquet::WriterProperties::Builder().compression(arrow::Compression::ZSTD)->build();
    std::shared_ptr<parquet::SchemaDescriptor> columns;
    ARROW_RETURN_NOT_OK(parquet::arrow::ToParquetSchema(fields.get(), *properties, &columns));

    auto footer = parquet::FileMetaDataBuilder::Make(columns.get(), properties);
    for (size_t g = 0; g < n_groups; g++) {
      parquet::RowGroupMetaDataBuilder *group = footer->AppendRowGroup();
      group->set_num_rows(entries->n_events);
      int64_t plain_size = 0;
      for (int c = 0; c < columns->num_columns(); c++, entries++) {
        group->NextColumnChunk()->Finish(
            entries->n_levels, 0, -1, entries->offset, entries->size, entries->plain_size, false,
            false, {}, {{parquet::Encoding::type(entries->encoding), entries->n_pages}});
        plain_size += entries->plain_size;
      }
      group->Finish(plain_size);
    }

    // Readers learn from the Arrow schema which lists are large, and which of a fixed size.
    auto pairs = fields->metadata() ? fields->metadata()->Copy()
                                    : std::make_shared<arrow::KeyValueMetadata>();
    ARROW_ASSIGN_OR_RAISE(auto serialised, arrow::ipc::SerializeSchema(*fields, bl::pool()));
    pairs->Append("ARROW:schema", arrow::util::base64_encode(std::string_view(*serialised)));
    ARROW_ASSIGN_OR_RAISE(auto stream, arrow::io::BufferOutputStream::Create(4096, bl::pool()));
    parquet::WriteFileMetaData(*footer->Finish(pairs), stream.get());
    ARROW_ASSIGN_OR_RAISE(auto bytes, stream->Finish());
    *size = 0;
    return append(*bytes, to, size);
  });
}
