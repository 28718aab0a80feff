// Scores each event's jets with ONNX Runtime, in an RDataFrame with two threads.
//
//   rdataframe MODEL OUTPUT INPUT...
#include <onnxruntime_cxx_api.h>

#include <ROOT/RDataFrame.hxx>
#include <iostream>

namespace {

constexpr int64_t FEATURES = 16, CLASSES = 5;
template <size_t>
using Column = const ROOT::RVecF &;

template <size_t... F>
ROOT::RDF::RNode with_scores(ROOT::RDataFrame &frame, Ort::Session &session,
                             std::index_sequence<F...>) {
  auto score = [&session, input = session.GetInputNames()[0], output = session.GetOutputNames()[0],
                memory = std::make_shared<Ort::MemoryInfo>(Ort::MemoryInfo::CreateCpu(
                    OrtArenaAllocator, OrtMemTypeDefault))](Column<F>... columns) {
    const int64_t shape[] = {static_cast<int64_t>(std::max({columns.size()...})), FEATURES};
    if (shape[0] == 0) return ROOT::RVecF();
    std::vector<float> rows(shape[0] * FEATURES);
    for (int64_t i = 0; i < shape[0]; i++) ((rows[i * FEATURES + F] = columns[i]), ...);
    auto value = Ort::Value::CreateTensor(*memory, rows.data(), rows.size(), shape, 2);
    const char *names[] = {input.c_str(), output.c_str()};
    auto results = session.Run(Ort::RunOptions{nullptr}, names, &value, 1, names + 1, 1);
    const float *scores = results[0].template GetTensorData<float>();
    return ROOT::RVecF(scores, scores + shape[0] * CLASSES);
  };
  return frame.Define("scores", score, {"Jet_x" + std::to_string(F)...});
}

} // namespace

int main(int argc, char **argv) try {
  setenv("ROOT_RDF_SNAPSHOT_INFO", "0", 1);
  ROOT::EnableImplicitMT(2);
  Ort::Env environment;
  Ort::SessionOptions one_thread;
  one_thread.SetIntraOpNumThreads(1);
  Ort::Session session(environment, argv[1], one_thread);
  ROOT::RDataFrame frame("Events", std::vector<std::string>(argv + 3, argv + argc));
  ROOT::RDF::RNode scored = with_scores(frame, session, std::make_index_sequence<FEATURES>());
  std::vector<std::string> kept = {"event"};
  for (int64_t c = 0; c < CLASSES; c++) {
    auto pick = [c](const ROOT::RVecF &scores) {
      ROOT::RVecF column(scores.size() / CLASSES);
      for (size_t i = 0; i < column.size(); i++) column[i] = scores[i * CLASSES + c];
      return column;
    };
    scored = scored.Define(kept.emplace_back("Jet_y" + std::to_string(c)), pick, {"scores"});
  }
  ROOT::RDF::RSnapshotOptions options;
  options.fCompressionAlgorithm = ROOT::RCompressionSetting::EAlgorithm::kZSTD;
  options.fCompressionLevel = 1;
  scored.Snapshot("Events", argv[2], kept, options);
} catch (const std::exception &exception) {
  std::cerr << exception.what() << '\n';
  return 1;
}
