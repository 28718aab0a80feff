// Times another runtime on one thread, from columns to columns.
//
//   peers torchscript|aoti|onnx MODEL CHUNK OUTPUT_ROWS RESULT_FILE SAMPLE...
//
// CHUNK is the rows of a call, or 0 for one call an event. OUTPUT_ROWS is "event" or "rows". Prints
// the mean seconds of a pass over the sample once warm, and writes the output columns to
// RESULT_FILE.
#include <ATen/Parallel.h>
#include <malloc.h>
#include <onnxruntime_cxx_api.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/script.h>

#include <chrono>
#include <fstream>
#include <iostream>

#include "sample.h"

namespace {

// Some rows of one input.
struct View {
  const sample *source;
  int64_t first, rows;

  char *data() const { return source->values + first * source->head.row_bytes; }

  std::vector<int64_t> shape() const {
    const sample_header &h = source->head;
    std::vector<int64_t> sizes{rows};
    if (h.n_columns) sizes.push_back(h.n_columns);
    sizes.insert(sizes.end(), h.shape, h.shape + h.rank);
    return sizes;
  }

  at::Tensor tensor() const {
    const sample_header &h = source->head;
    if (h.n_columns) return at::from_blob(data(), {rows, h.n_columns}, {1, h.n_rows});
    return at::from_blob(data(), shape(), h.is_index ? at::kLong : at::kFloat);
  }
};

struct Columns {
  int64_t n_rows;
  std::vector<std::vector<float>> columns;
  size_t next = 0;
  int64_t first = 0;

  void store(const float *from, int64_t rows, int64_t width, int64_t row_stride, int64_t stride) {
    for (int64_t j = 0; j < width; j++, next++) {
      if (next == columns.size()) columns.emplace_back(n_rows);
      float *to = columns[next].data() + first;
      for (int64_t i = 0; i < rows; i++) to[i] = from[i * row_stride + j * stride];
    }
  }

  void store(const at::Tensor &t) {
    store(t.const_data_ptr<float>(), t.size(0), t.size(1), t.stride(0), t.stride(1));
  }
};

using Peer = std::function<void(const std::vector<View> &, Columns &)>;

Peer torchscript(const std::string &path) {
  torch::jit::Module module = torch::jit::load(path);
  return [module](const std::vector<View> &views, Columns &out) mutable {
    std::vector<c10::IValue> inputs;
    inputs.reserve(views.size());
    for (const View &view : views) inputs.emplace_back(view.tensor());
    c10::IValue result = module.forward(std::move(inputs));
    if (result.isTensor()) return out.store(result.toTensor());
    for (const c10::IValue &item : result.toTupleRef().elements()) out.store(item.toTensor());
  };
}

Peer aoti(const std::string &path) {
  auto loader = std::make_shared<torch::inductor::AOTIModelPackageLoader>(path, "model", true);
  return [loader](const std::vector<View> &views, Columns &out) {
    std::vector<at::Tensor> inputs;
    inputs.reserve(views.size());
    for (const View &view : views) inputs.push_back(view.tensor());
    for (const at::Tensor &result : loader->boxed_run(std::move(inputs))) out.store(result);
  };
}

class Onnx {
 public:
  explicit Onnx(const std::string &path)
      : session_(env_, path.c_str(), one_thread()),
        input_names_(session_.GetInputNames()),
        output_names_(session_.GetOutputNames()),
        rows_(input_names_.size()) {
    for (const std::string &name : input_names_) inputs_.push_back(name.c_str());
    for (const std::string &name : output_names_) outputs_.push_back(name.c_str());
  }

  void run(const std::vector<View> &views, Columns &out) {
    std::vector<Ort::Value> values;
    values.reserve(views.size());
    for (size_t i = 0; i < views.size(); i++) values.push_back(value_of(views[i], rows_[i]));
    for (Ort::Value &result : session_.Run(options_, inputs_.data(), values.data(), values.size(),
                                           outputs_.data(), outputs_.size())) {
      std::vector<int64_t> shape = result.GetTensorTypeAndShapeInfo().GetShape();
      out.store(result.GetTensorData<float>(), shape[0], shape[1], shape[1], 1);
    }
  }

 private:
  static Ort::SessionOptions one_thread() {
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1);
    return options;
  }

  // It takes no strides, so features are copied into rows.
  Ort::Value value_of(const View &view, std::vector<float> &rows) {
    const sample_header &h = view.source->head;
    void *data = view.data();
    if (h.n_columns) {
      rows.resize(view.rows * h.n_columns + 1);
      for (int64_t j = 0; j < h.n_columns; j++) {
        const float *column = static_cast<float *>(data) + j * h.n_rows;
        for (int64_t i = 0; i < view.rows; i++) rows[i * h.n_columns + j] = column[i];
      }
      data = rows.data();
    }
    std::vector<int64_t> shape = view.shape();
    return Ort::Value::CreateTensor(
        memory_, data, view.rows * h.row_bytes * std::max<int64_t>(1, h.n_columns), shape.data(),
        shape.size(),
        h.is_index ? ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64 : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  }

  Ort::Env env_{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session_;
  Ort::RunOptions options_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<std::string> input_names_, output_names_;
  std::vector<const char *> inputs_, outputs_;
  std::vector<std::vector<float>> rows_;
};

Peer onnx(const std::string &path) {
  auto runtime = std::make_shared<Onnx>(path);
  return [runtime](const std::vector<View> &views, Columns &out) { runtime->run(views, out); };
}

void pass(const Peer &peer, const std::vector<sample> &samples, int64_t chunk, bool per_event,
          Columns &out) {
  const sample_header &h = samples[0].head;
  std::vector<View> views(samples.size());
  for (int64_t call = 0; call < (chunk ? (h.n_rows + chunk - 1) / chunk : h.n_events); call++) {
    for (size_t i = 0; i < samples.size(); i++) {
      int64_t first = chunk ? call * chunk : samples[i].offsets[call];
      int64_t end = chunk ? std::min(first + chunk, h.n_rows) : samples[i].offsets[call + 1];
      views[i] = {&samples[i], first, end - first};
    }
    out.next = 0;
    out.first = per_event ? call : views[0].first;
    if (per_event || views[0].rows) peer(views, out);
  }
}

void time_peer(const std::vector<std::string> &args) {
  std::vector<sample> samples(args.size() - 6);
  for (size_t i = 0; i < samples.size(); i++) {
    TORCH_CHECK(sample_read(&samples[i], args[6 + i].c_str()), "cannot read ", args[6 + i]);
  }
  c10::InferenceMode inference;
  Peer peer = (args[1] == "onnx" ? onnx : args[1] == "aoti" ? aoti : torchscript)(args[2]);
  bool per_event = args[4] == "event";
  Columns out{per_event ? samples[0].head.n_events : samples[0].head.n_rows, {}};
  pass(peer, samples, std::stoll(args[3]), per_event, out);
  int passes = 0;
  double seconds = 0;
  for (auto start = std::chrono::steady_clock::now(); seconds < 0.3; passes++) {
    pass(peer, samples, std::stoll(args[3]), per_event, out);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ofstream file(args[5], std::ios::binary);
  for (const std::vector<float> &column : out.columns) {
    file.write(reinterpret_cast<const char *>(column.data()),
               static_cast<std::streamsize>(column.size() * sizeof(float)));
  }
  std::cout << seconds / passes << '\n';
}

} // namespace

int main(int argc, char **argv) try {
  TORCH_CHECK(argc > 6, "too few arguments");
  // As in the beamlet command.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MXFAST, 0);
  at::set_num_threads(1);
  time_peer({argv, argv + argc});
  return 0;
} catch (const std::exception &failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
