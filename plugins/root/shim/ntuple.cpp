// RNTuples, as fields and clusters.
#include <ROOT/RNTupleModel.hxx>
#include <ROOT/RNTupleReader.hxx>
#include <ROOT/RNTupleWriter.hxx>
#include <ROOT/RPageSinkBuf.hxx>
#include <ROOT/RPageStorageFile.hxx>
#include <ROOT/RVec.hxx>

#include <deque>
#include <map>
#include <optional>

#include "shim/guard.hpp"

struct bl_nview {
  std::optional<ROOT::RNTupleCollectionView> collection;
  std::optional<ROOT::RNTupleView<void>> plain;
  std::optional<ROOT::RFieldBase::RBulkValues> bulk;
};

struct bl_ntuple {
  std::unique_ptr<ROOT::RNTupleReader> reader;
  std::deque<bl_nview> views;
};

struct bl_nwriter {
  std::unique_ptr<ROOT::RNTupleWriter> writer;
  std::vector<ROOT::RFieldToken> tokens;
  ROOT::Internal::RPageSink *sink; // the writer's, behind its buffer
  // The pages that have been put, and their memory, which is kept from one cluster to the next.
  std::map<uint64_t, ROOT::Internal::RPageStorage::SealedPageSequence_t> pages{};
  std::vector<std::vector<uint8_t>> memory{};
  size_t n_pages = 0;
};

namespace {

bl_nrole role_of(const ROOT::RFieldDescriptor &field) {
  switch (field.GetStructure()) {
  case ROOT::ENTupleStructure::kPlain: return BL_NPLAIN;
  case ROOT::ENTupleStructure::kRecord: return BL_NRECORD;
  case ROOT::ENTupleStructure::kCollection: return BL_NCOLLECTION;
  default: return BL_NOTHER;
  }
}

bl_nfield describe(const ROOT::RNTupleDescriptor &all, uint64_t id, bl_arena *arena) {
  const auto &field = all.GetFieldDescriptor(id);
  const auto &links = field.GetLinkIds();
  auto *children = BL_NEW(arena, bl_nfield, links.size());
  for (size_t i = 0; i < links.size(); i++) children[i] = describe(all, links[i], arena);
  return {id,
          bl::text(arena, field.GetFieldName().c_str()),
          bl::text(arena, field.GetTypeName().c_str()),
          role_of(field),
          field.GetNRepetitions(),
          field.IsProjectedField() ? field.GetProjectionSourceId() : id,
          children,
          links.size()};
}

bl_nwriter *new_writer(std::unique_ptr<ROOT::RNTupleModel> model, bl_tfile *file,
                       const char *path) {
  const char *slash = std::strrchr(path, '/');
  ROOT::RNTupleWriteOptions options;
  options.SetCompression(bl::unwrap(file)->GetCompressionSettings());
  auto sink = std::make_unique<ROOT::Internal::RPageSinkFile>(slash ? slash + 1 : path,
                                                              *bl::folder_for(file, path), options);
  auto *inner = sink.get();
  auto buffered = std::make_unique<ROOT::Internal::RPageSinkBuf>(std::move(sink));
  return new bl_nwriter{
      ROOT::Internal::CreateRNTupleWriter(std::move(model), std::move(buffered)), {}, inner};
}

void list_pages(const ROOT::RNTupleDescriptor &all, uint64_t cluster, bl_chunks *pages) {
  for (size_t c = 0; c < all.GetNPhysicalColumns(); c++) {
    for (const auto &page : all.GetClusterDescriptor(cluster).GetPageRange(c).GetPageInfos()) {
      const auto &place = page.GetLocator();
      const auto size = place.GetNBytesOnStorage() +
                        page.HasChecksum() * ROOT::Internal::RPageStorage::kNBytesPageChecksum;
      bl_chunks_add(pages, {int64_t(c),
                            int64_t(place.GetPosition<uint64_t>()),
                            int64_t(size),
                            page.GetNElements(),
                            {page.HasChecksum(), 0}});
    }
  }
}

void list_last_cluster(const bl_nwriter *writer, bl_chunks *pages) {
  const auto &all = writer->sink->GetDescriptor();
  list_pages(all, all.GetNActiveClusters() - 1, pages);
}

std::string column_label(const ROOT::RNTupleDescriptor &all, size_t id) {
  const auto &column = all.GetColumnDescriptor(id);
  return all.GetQualifiedFieldName(column.GetFieldId()) + " " +
         all.GetFieldDescriptor(column.GetFieldId()).GetTypeName() + " " +
         std::to_string(int(column.GetType()));
}

} // namespace

bl_status bl_ntuple_open(const char *file_name, const char *path, bl_ntuple **ntuple,
                         bl_error *error) {
  return bl::reading(error, [&] {
    ROOT::RNTupleReadOptions options; // the cache would read on a thread of its own
    options.SetClusterCache(ROOT::RNTupleReadOptions::EClusterCache::kOff);
    *ntuple = new bl_ntuple{ROOT::RNTupleReader::Open(path, file_name, options), {}};
  });
}

bl_status bl_ntuple_clone(bl_ntuple *ntuple, bl_ntuple **clone, bl_error *error) {
  return bl::reading(error, [&] { *clone = new bl_ntuple{ntuple->reader->Clone(), {}}; });
}

void bl_ntuple_free(bl_ntuple *ntuple) {
  if (ntuple) bl::quietly([&] { delete ntuple; });
}

bl_status bl_ntuple_layout(bl_ntuple *ntuple, bl_arena *arena, bl_nlayout *layout,
                           bl_error *error) {
  return bl::reading(error, [&] {
    const auto &all = ntuple->reader->GetDescriptor();
    *layout = {static_cast<int64_t>(all.GetNEntries()), all.GetNFields(),
               describe(all, all.GetFieldZeroId(), arena),
               BL_NEW(arena, bl_ncluster, all.GetNActiveClusters()), 0};
    for (const auto &cluster : all.GetClusterIterable()) {
      layout->clusters[layout->n_clusters++] = {cluster.GetId(),
                                                static_cast<int64_t>(cluster.GetFirstEntryIndex()),
                                                static_cast<int64_t>(cluster.GetNEntries())};
    }
  });
}

bl_status bl_ntuple_view(bl_ntuple *ntuple, const bl_nfield *field, bl_nview **view,
                         bl_error *error) {
  return bl::reading(error, [&] {
    bl_nview &made = ntuple->views.emplace_back();
    *view = &made;
    if (field->role == BL_NCOLLECTION) {
      made.collection.emplace(ntuple->reader->GetCollectionView(field->id));
    } else {
      made.bulk.emplace(made.plain.emplace(ntuple->reader->GetView<void>(field->id)).CreateBulk());
    }
  });
}

bl_status bl_nview_values(bl_nview *view, uint64_t cluster, int64_t first, int64_t count,
                          const void **values, bl_error *error) {
  return bl::reading(error, [&] {
    *values = view->bulk.value().ReadBulk(ROOT::RNTupleLocalIndex(cluster, first), nullptr, count);
  });
}

bl_status bl_nview_offsets(bl_nview *view, uint64_t cluster, int64_t first, int64_t count,
                           int64_t *offsets, bl_error *error) {
  return bl::reading(error, [&] {
    for (int64_t e = 0; e < count; e++) {
      auto rows =
          view->collection.value().GetCollectionRange(ROOT::RNTupleLocalIndex(cluster, first + e));
      if (e == 0) offsets[0] = static_cast<int64_t>((*rows.begin()).GetIndexInCluster());
      offsets[e + 1] = static_cast<int64_t>((*rows.end()).GetIndexInCluster());
    }
  });
}

bl_status bl_nwriter_new(bl_tfile *file, const char *name, const bl_nvalues *fields,
                         size_t n_fields, bl_nwriter **writer, bl_error *error) {
  return bl::writing(error, [&] {
    auto model = ROOT::RNTupleModel::CreateBare();
    for (size_t f = 0; f < n_fields; f++) {
      model->AddField(ROOT::RFieldBase::Create(fields[f].name, fields[f].type_name).Unwrap());
    }
    *writer = new_writer(std::move(model), file, name);
    for (size_t f = 0; f < n_fields; f++) {
      (*writer)->tokens.push_back((*writer)->writer->GetModel().GetToken(fields[f].name));
    }
  });
}

bl_status bl_nwriter_write(bl_nwriter *writer, const bl_nvalues *fields, int64_t n_entries,
                           bl_chunks *pages, bl_error *error) {
  return bl::writing(error, [&] {
    // An RVec that adopts memory is a pointer and a count, whatever its element.
    std::vector<ROOT::RVec<uint8_t>> lists(writer->tokens.size());
    auto entry = writer->writer->GetModel().CreateBareEntry();
    for (int64_t e = 0; e < n_entries; e++) {
      for (size_t f = 0; f < lists.size(); f++) {
        const int64_t *offsets = fields[f].offsets;
        uint8_t *row = fields[f].data + (offsets ? offsets[e] : e) * fields[f].row_size;
        if (offsets) lists[f] = ROOT::RVec<uint8_t>(row, offsets[e + 1] - offsets[e]);
        entry->BindRawPtr<void>(writer->tokens[f], offsets ? static_cast<void *>(&lists[f]) : row);
      }
      writer->writer->Fill(*entry);
    }
    writer->writer->CommitCluster();
    list_last_cluster(writer, pages);
  });
}

bl_status bl_nwriter_put(bl_nwriter *writer, const bl_chunk *page, const uint8_t *bytes,
                         bl_error *error) {
  return bl::writing(error, [&] {
    if (writer->n_pages == writer->memory.size()) writer->memory.emplace_back();
    auto &copy = writer->memory[writer->n_pages++];
    copy.assign(bytes, bytes + page->size);
    writer->pages[page->column].emplace_back(copy.data(), copy.size(), page->count, page->facts[0]);
  });
}

bl_status bl_nwriter_end_cluster(bl_nwriter *writer, int64_t n_entries, bl_chunks *pages,
                                 bl_error *error) {
  return bl::writing(error, [&] {
    std::vector<ROOT::Internal::RPageStorage::RSealedPageGroup> groups;
    groups.reserve(writer->pages.size());
    for (auto &[column, own] : writer->pages) groups.emplace_back(column, own.begin(), own.end());
    writer->sink->CommitSealedPageV(groups);
    writer->sink->CommitCluster(n_entries);
    writer->pages.clear();
    writer->n_pages = 0;
    list_last_cluster(writer, pages);
  });
}

bl_status bl_nwriter_list(bl_nwriter *writer, bl_ntuple *ntuple, bl_chunks *pages,
                          bl_error *error) {
  return bl::guard(BL_ERR_INPUT, "cannot be merged", error, [&] {
    const auto &ours = writer->sink->GetDescriptor(), &all = ntuple->reader->GetDescriptor();
    bl::require(all.GetNPhysicalColumns() == ours.GetNPhysicalColumns(), BL_REWRITTEN);
    for (size_t c = 0; c < all.GetNPhysicalColumns(); c++) {
      bl::require(column_label(all, c) == column_label(ours, c), BL_REWRITTEN);
    }
    for (uint64_t c = 0; c < all.GetNActiveClusters(); c++) {
      list_pages(all, c, pages);
      bl_chunks_end_group(pages, int64_t(all.GetClusterDescriptor(c).GetNEntries()));
    }
  });
}

bl_status bl_nwriter_finish(bl_nwriter *writer, bl_error *error) {
  return bl::writing(error, [&] {
    // The writer would take it that there are no clusters, if it has filled none.
    if (writer->writer->GetNEntries() == 0 && writer->sink->GetNEntries() > 0) {
      writer->sink->CommitClusterGroup();
    }
    writer->writer->CommitDataset();
  });
}

void bl_nwriter_free(bl_nwriter *writer) {
  if (writer) bl::quietly([&] { delete writer; });
}

bl_status bl_ntuple_copy(bl_ntuple *ntuple, bl_tfile *file, const char *path, bl_nwriter **copy,
                         bl_error *error) {
  return bl::writing(error, [&] {
    ROOT::RNTupleDescriptor::RCreateModelOptions options;
    options.SetReconstructProjections(true);
    if (!*copy)
      *copy = new_writer(ntuple->reader->GetDescriptor().CreateModel(options), file, path);
    auto entry = (*copy)->writer->CreateEntry();
    std::deque<ROOT::RNTupleView<void>> views;
    for (const auto &value : *entry) {
      views.push_back(
          ntuple->reader->GetView<void>(value.GetField().GetFieldName(), value.GetPtr<void>()));
    }
    for (auto e : ntuple->reader->GetEntryRange()) {
      for (auto &view : views) view(e);
      (*copy)->writer->Fill(*entry);
    }
  });
}
