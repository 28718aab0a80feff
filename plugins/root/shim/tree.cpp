// TTrees, as leaves and baskets.
#include <TBasket.h>
#include <TBranchElement.h>
#include <TLeafC.h>
#include <TLeafI.h>
#include <TStreamerElement.h>
#include <TStreamerInfo.h>
#include <TTree.h>
#include <TTreeCloner.h>

#include <algorithm>
#include <cstring>

#include "shim/guard.hpp"

using bl::require;
using bl::text;
using bl::unwrap;

namespace {

TTree *unwrap(bl_ttree *tree) {
  return reinterpret_cast<TTree *>(tree);
}

TBranch *unwrap(bl_tbranch *branch) {
  return reinterpret_cast<TBranch *>(branch);
}

void set_range(bl_tleaf &facts, const TStreamerElement &element) {
  facts.low = element.GetXmin();
  facts.factor = element.GetFactor();
}

void describe_element(TBranchElement *branch, bl_arena *arena, bl_tleaf &facts) {
  facts.is_element = true;
  facts.branch_type = branch->GetType();
  facts.streamer_type = branch->GetStreamerType();
  facts.class_name = facts.type_name = text(arena, branch->GetClassName());
  if (branch->GetBranchCount()) facts.counter = text(arena, branch->GetBranchCount()->GetName());
  if (branch->GetID() < 0) return;
  // A class that ROOT cannot describe matters only if the job uses it.
  facts.type_name = "a member of a class that the file does not describe";
  bl::quietly([&] {
    TStreamerInfo *info = branch->GetInfo();
    TStreamerElement *element = info ? info->GetElement(branch->GetID()) : nullptr;
    require(element, "");
    facts.type_name = text(arena, element->GetTypeName());
    set_range(facts, *element);
  });
}

bl_tleaf describe(TLeaf *leaf, bl_arena *arena) {
  TBranch *branch = leaf->GetBranch();
  bl_tleaf facts{};
  facts.branch = reinterpret_cast<bl_tbranch *>(branch);
  facts.name = text(arena, leaf->GetName());
  facts.title = text(arena, leaf->GetTitle());
  facts.branch_name = text(arena, branch->GetName());
  facts.top_name = text(arena, branch->GetMother()->GetName());
  facts.length = leaf->GetLenStatic();
  facts.n_leaves = branch->GetNleaves();
  facts.maximum = leaf->GetMaximum();
  facts.has_branches = !branch->GetListOfBranches()->IsEmpty();
  facts.elsewhere = *branch->GetFileName() != '\0';
  if (auto *element = dynamic_cast<TBranchElement *>(branch)) {
    describe_element(element, arena, facts);
    return facts;
  }
  facts.type_name = leaf->IsA() == TLeafC::Class() ? "a string" : text(arena, leaf->GetTypeName());
  if (leaf->GetLeafCount()) facts.counter = text(arena, leaf->GetLeafCount()->GetName());
  const char *slash = std::strchr(facts.title, '/');
  const char *range = slash ? slash + 1 : facts.title;
  if (std::strchr(range, ',')) {
    set_range(facts, TStreamerElement("", range, 0, TStreamerInfo::kDouble32, facts.type_name));
  }
  return facts;
}

// ROOT works out a basket's offsets from the counts at the branch's current entry.
struct Cursor : TBranch {
  static void Move(TBranch *branch, Long64_t entry) { branch->*&Cursor::fReadEntry = entry; }
};

// A basket whose contents are given ready for the file.
class PackedBasket : public TBasket {
 public:
  explicit PackedBasket(TBranch *branch)
      : TBasket(branch->GetName(), branch->GetTree()->GetName(), branch) {}

  void Store(const bl_tpacked &packed) {
    TFile *file = fBranch->GetFile();
    fMotherDir = fBranch->GetDirectory();
    fNevBuf = packed.n_entries;
    fNevBufSize = fEntryOffset ? fNevBuf + 1 : packed.data_size / fNevBuf;
    fLast = fKeylen + packed.data_size;
    fObjlen = packed.unpacked_size;
    fBufferSize = fKeylen + fObjlen;
    fCycle = static_cast<Short_t>(fBranch->GetWriteBasket());
    fHeaderOnly = true;
    // The four bytes more are for the mark of a gap that may follow.
    fBufferRef->Expand(fKeylen + packed.size + 4);
    fBuffer = fBufferRef->Buffer();
    Create(packed.size, file);
    fBufferRef->SetBufferOffset(0);
    Streamer(*fBufferRef);
    std::memcpy(fBuffer + fKeylen, packed.bytes, packed.size);
    require(WriteFileKeepBuffer(file) > 0, "a write has failed");
  }
};

} // namespace

bl_status bl_ttree_open(bl_tfile *file, const char *path, bl_ttree **tree, int64_t *n_entries,
                        bl_error *error) {
  return bl::reading(error, [&] {
    auto *found = unwrap(file)->Get<TTree>(path);
    require(found, "its description is damaged");
    found->SetCacheSize(0);
    *tree = reinterpret_cast<bl_ttree *>(found);
    *n_entries = found->GetEntries();
  });
}

bl_status bl_ttree_leaves(bl_ttree *tree, bl_arena *arena, bl_tleaf **leaves, size_t *n_leaves,
                          bl_error *error) {
  return bl::reading(error, [&] {
    TObjArray *all = unwrap(tree)->GetListOfLeaves();
    *n_leaves = 0;
    *leaves = BL_NEW(arena, bl_tleaf, all->GetEntriesFast());
    for (TObject *leaf : *all)
      (*leaves)[(*n_leaves)++] = describe(static_cast<TLeaf *>(leaf), arena);
  });
}

bl_tbaskets bl_tbranch_baskets(bl_tbranch *branch, bl_arena *arena) {
  TBranch *b = unwrap(branch);
  int count = std::clamp(b->GetWriteBasket(), 0, b->GetMaxBaskets());
  auto *places = BL_NEW(arena, bl_tplace, count + 1);
  for (int i = 0; i < count; i++) {
    places[i] = {b->GetBasketEntry()[i], b->GetBasketSeek(i), b->GetBasketBytes()[i]};
  }
  places[count].first = count < b->GetMaxBaskets() ? b->GetBasketEntry()[count] : b->GetEntries();
  return {places, count, b->GetEntries(), b->GetTotBytes(),
          b->GetIOFeatures().Test(ROOT::Experimental::EIOFeatures::kGenerateOffsetMap)};
}

bl_status bl_tbranch_load(bl_tbranch *branch, int index, bl_tbasket *basket, bl_error *error) {
  return bl::reading(error, [&] {
    TBranch *b = unwrap(branch);
    if (index < b->GetMaxBaskets()) Cursor::Move(b, b->GetBasketEntry()[index]);
    TBasket *loaded = b->GetBasket(index);
    require(loaded && loaded->GetBufferRef(), "a basket is missing");
    require(loaded->GetLast() <= loaded->GetBufferRef()->BufferSize(), "a basket is damaged");
    *basket = {loaded->GetBufferRef()->Buffer(), loaded->GetEntryOffset(), loaded->GetKeylen(),
               loaded->GetLast(), loaded->GetNevBuf()};
  });
}

bl_status bl_ttree_create(bl_tfile *file, const char *name, bl_ttree **tree, bl_error *error) {
  return bl::writing(error, [&] {
    auto *made = new TTree(name, name, 99, unwrap(file));
    made->SetAutoFlush(0);
    *tree = reinterpret_cast<bl_ttree *>(made);
  });
}

bl_status bl_ttree_add_branch(bl_ttree *tree, const char *name, const char *leaf,
                              bl_tbranch **branch, int32_t *key_size, bl_error *error) {
  return bl::writing(error, [&] {
    TBranch *made = unwrap(tree)->Branch(name, static_cast<void *>(nullptr), leaf);
    require(made, "ROOT refuses the branch");
    *branch = reinterpret_cast<bl_tbranch *>(made);
    *key_size = PackedBasket(made).GetKeylen();
  });
}

bl_status bl_tbranch_append(bl_tbranch *branch, const bl_tpacked *packed, int64_t *position,
                            bl_error *error) {
  return bl::writing(error, [&] {
    TBranch *b = unwrap(branch);
    PackedBasket basket(b);
    basket.Store(*packed);
    *position = basket.GetSeekKey();
    b->AddBasket(basket, true, b->GetEntries());
    b->AddLastBasket(b->GetEntries());
  });
}

void bl_tbranch_raise_maximum(bl_tbranch *branch, int64_t value) {
  // Whatever its type, a leaf widens its range to hold another's.
  TLeafI range;
  range.SetMaximum(static_cast<Int_t>(value));
  static_cast<TLeaf *>(unwrap(branch)->GetListOfLeaves()->At(0))->IncludeRange(&range);
}

bl_status bl_ttree_end_cluster(bl_ttree *tree, int64_t n_entries, bl_error *error) {
  return bl::writing(error, [&] {
    unwrap(tree)->SetEntries(n_entries);
    unwrap(tree)->FlushBaskets(true);
  });
}

bl_status bl_ttree_write(bl_ttree *tree, bl_error *error) {
  return bl::writing(error, [&] {
    TTree *t = unwrap(tree);
    require(t->GetDirectory()->WriteTObject(t) > 0, "a write has failed");
  });
}

bl_status bl_ttree_copy(bl_ttree *tree, bl_tfile *file, const char *path, bl_ttree **copy,
                        bl_error *error) {
  return bl::writing(error, [&] {
    TTree *from = unwrap(tree);
    if (!*copy) {
      TDirectory::TContext current(bl::folder_for(file, path));
      TTree *made = from->CloneTree(0);
      require(made, "ROOT cannot copy it");
      from->GetListOfClones()->Remove(made);
      made->ResetBranchAddresses();
      *copy = reinterpret_cast<bl_ttree *>(made);
    }
    TTree *to = unwrap(*copy);
    TTreeCloner cloner(from, to, "", TTreeCloner::kNoWarnings | TTreeCloner::kNoFileCache);
    require(cloner.IsValid(), cloner.GetWarning());
    to->SetEntries(to->GetEntries() + from->GetEntries());
    require(cloner.Exec(), "ROOT cannot copy it");
  });
}
