// Starting ROOT, and its files.
#include <RZip.h>
#include <TEnv.h>
#include <TError.h>
#include <TKey.h>
#include <TObjString.h>
#include <TPluginManager.h>
#include <TROOT.h>
#include <TStreamerInfo.h>
#include <TSystem.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

#include "shim/guard.hpp"

using bl::require;
using bl::unwrap;

namespace {

// Where the guard that runs on this thread wants ROOT's first error.
thread_local std::string *complaint;

// ROOT aborts the process when the handler of a fatal error returns.
void on_message(int level, bool, const char *, const char *message) {
  if (level >= kError && complaint && complaint->empty()) *complaint = message;
  if (level >= kFatal) throw std::runtime_error(message);
}

// Loading ROOT has installed its signal handlers.
__attribute__((constructor)) void restore_signals() {
  gSystem->ResetSignals();
}

void start() {
  SetErrorHandler(on_message);
  gErrorIgnoreLevel = kError;
  // By default ROOT seeks libraries in the working directory too.
  gSystem->SetDynamicPath(TROOT::GetLibDir());
  // The interpreter complains unless its compiler, which stands beside ROOT, is on the PATH.
  const char *variable = std::getenv("PATH");
  std::string path = variable ? variable : "/usr/bin:/bin";
  setenv("PATH", (TROOT::GetBinDir() + ":" + path.c_str()).Data(), 1);
  ROOT::EnableThreadSafety();
  gROOT->GetInterpreter();
  setenv("PATH", path.c_str(), 1);
  // The macros that would name these two plugins take a tenth of a second to interpret.
  TVirtualStreamerInfo::SetFactory(new TStreamerInfo);
  gEnv->SetValue("Root.PluginPath", "/dev/null");
  gPluginMgr->LoadHandlersFromPluginDirs("TArchiveFile");
  gEnv->SetValue("Root.PluginPath", (TROOT::GetEtcDir() + "/plugins").Data());
  gEnv->SetValue("TFile.Recover", 0);
}

// ROOT's own writes ignore SIGINT while they last. They also give up at a partial write, and so
// never learn that the disk is full.
class PlainWrites : public TFile {
  using TFile::TFile;

  bool WriteBuffer(const char *bytes, Int_t size) override {
    for (Int_t done = 0, count; done < size; done += count) {
      count = SysWrite(fD, bytes + done, size - done);
      if (count > 0) continue;
      SetBit(kWriteError);
      SetWritable(false);
      SysError("WriteBuffer", "a write has failed");
      return true;
    }
    fBytesWrite += size;
    return false;
  }
};

void list(TDirectory *folder, const char *prefix, int depth, bl_arena *arena, bl_tkey *&keys,
          size_t &n_keys) {
  require(depth < 64, "its folders contain each other");
  for (TObject *object : *folder->GetListOfKeys()) {
    auto *key = static_cast<TKey *>(object);
    if (folder->GetKey(key->GetName()) != key) continue;
    const char *path = bl_arena_printf(arena, "%s%s", prefix, key->GetName());
    std::string type = key->GetClassName();
    if (type == "TDirectory" || type == "TDirectoryFile") {
      TDirectory *inner = folder->GetDirectory(key->GetName());
      require(inner, "a folder is damaged");
      list(inner, bl_arena_printf(arena, "%s/", path), depth + 1, arena, keys, n_keys);
    } else {
      keys = static_cast<bl_tkey *>(bl_arena_grow(arena, keys, n_keys, sizeof *keys));
      keys[n_keys++] = {path, bl::text(arena, type.c_str())};
    }
  }
}

} // namespace

bl_status bl::guard(bl_status failure, const char *context, bl_error *error,
                    const std::function<void()> &body) noexcept {
  static std::once_flag started;
  std::string said;
  std::string *outer = std::exchange(complaint, &said);
  try {
    std::call_once(started, start);
    TDirectory::TContext no_current_file(nullptr);
    body();
  } catch (const std::exception &exception) {
    if (said.empty()) said = exception.what();
  } catch (...) {
    if (said.empty()) said = "an unknown failure";
  }
  complaint = outer;
  if (said.empty()) return BL_OK;
  bl_error_set(error, "%s: %s", context, said.c_str());
  error->message[std::strcspn(error->message, "\n")] = '\0';
  return failure;
}

TDirectory *bl::folder_for(bl_tfile *file, const char *path) {
  const char *slash = std::strrchr(path, '/');
  if (!slash) return unwrap(file);
  std::string name(path, slash);
  unwrap(file)->mkdir(name.c_str(), "", true);
  TDirectory *folder = unwrap(file)->GetDirectory(name.c_str());
  require(folder, "a folder cannot be made");
  return folder;
}

bl_status bl_tfile_open(const char *name, bool is_url, bl_tfile **file, bl_error *error) {
  TFile *opened = nullptr;
  bl_status status = bl::reading(error, [&] {
    const char *mode = "READ_WITHOUT_GLOBALREGISTRATION";
    opened = is_url ? TFile::Open(name, mode) : new TFile(name, mode);
    require(opened && !opened->IsZombie(), "it is not a complete ROOT file");
  });
  *file = reinterpret_cast<bl_tfile *>(opened);
  return status;
}

bl_status bl_tfile_create(const char *name, int compression, bl_tfile **file, bl_error *error) {
  return bl::writing(error, [&] {
    // Without dates and a random UUID, the same events give the same bytes.
    auto *made =
        new PlainWrites(TString(name) + "?reproducible=beamlet", "CREATE", "", compression);
    *file = reinterpret_cast<bl_tfile *>(made);
    require(!made->IsZombie(), "the file cannot be made");
  });
}

bl_status bl_tfile_close(bl_tfile *file, bl_error *error) {
  return bl::writing(error, [&] {
    unwrap(file)->Close();
    require(!unwrap(file)->TestBit(TFile::kWriteError), "a write has failed");
  });
}

void bl_tfile_free(bl_tfile *file) {
  if (file) bl::quietly([&] { delete unwrap(file); });
}

bl_status bl_tfile_keys(bl_tfile *file, bl_arena *arena, bl_tkey **keys, size_t *n_keys,
                        bl_error *error) {
  return bl::reading(error, [&] { list(unwrap(file), "", 0, arena, *keys, *n_keys); });
}

bl_status bl_tfile_read(bl_tfile *file, long long *positions, int32_t *sizes, int count,
                        void *bytes, bl_error *error) {
  return bl::reading(error, [&] {
    require(!unwrap(file)->ReadBuffers(static_cast<char *>(bytes), positions, sizes, count),
            "a read has failed");
  });
}

int64_t bl_tfile_size(bl_tfile *file) {
  int64_t size = 0;
  bl::quietly([&] { size = unwrap(file)->GetSize(); });
  return size;
}

bl_status bl_tfile_get_text(bl_tfile *file, const char *name, bl_arena *arena, const char **text,
                            bl_error *error) {
  return bl::reading(error, [&] {
    std::unique_ptr<TObjString> object(unwrap(file)->Get<TObjString>(name));
    *text = object ? bl::text(arena, object->GetName()) : nullptr;
  });
}

bl_status bl_tfile_put_text(bl_tfile *file, const char *name, const char *text, bl_error *error) {
  return bl::writing(error, [&] {
    TObjString object(text);
    require(unwrap(file)->WriteTObject(&object, name) > 0, "a write has failed");
  });
}

bool bl_root_unzip(const uint8_t *block, size_t size, uint8_t *to, size_t to_size) {
  int from_bytes = static_cast<int>(size), to_bytes = static_cast<int>(to_size), done = 0;
  bl::quietly([&] { R__unzip(&from_bytes, const_cast<uint8_t *>(block), &to_bytes, to, &done); });
  return done == static_cast<int>(to_size);
}
