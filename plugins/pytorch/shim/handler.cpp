#include "handler.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <cstring>

#include "libtorch.h"

namespace {

struct Kernel {
  c10::OperatorHandle handle;
  const bl_claim *claim;
};

std::optional<c10::OperatorHandle> find_operator(const bl_operation &operation) {
  std::string name = operation.op;
  size_t dot = name.find('.');
  name = dot == name.npos ? "aten::" + name : name.replace(dot, 1, "::");
  bool plain = std::strcmp(operation.overload, "default") == 0;
  return c10::Dispatcher::singleton().findSchema({name, plain ? "" : operation.overload});
}

class Arguments {
 public:
  Arguments(const bl_claim &claim, const bl_tensor *inputs, const at::Device &device)
      : claim_(claim), inputs_(inputs), device_(device) {}

  c10::IValue value_of(const c10::Argument &declared) const {
    const bl_argument *given = bl_operation_argument(claim_.operations, declared.name().c_str());
    if (!given || (given->n_items == 1 && given->items[0].kind == BL_ITEM_OTHER)) {
      return declared.default_value().value_or(c10::IValue());
    }
    const c10::Type &type = required(declared.type());
    const auto *list = type.castRaw<c10::ListType>();
    if (!list) return value_of(given->items[0], type);
    c10::impl::GenericList items(list->getElementType());
    for (size_t i = 0; i < given->n_items; i++) {
      items.push_back(value_of(given->items[i], required(list->getElementType())));
    }
    return items;
  }

 private:
  static const c10::Type &required(const c10::TypePtr &type) {
    const auto *optional = type->castRaw<c10::OptionalType>();
    return *(optional ? optional->getElementType() : type);
  }

  c10::IValue value_of(const bl_item &item, const c10::Type &type) const {
    at::Scalar number =
        item.kind == BL_ITEM_FLOAT ? at::Scalar(item.real) : at::Scalar(item.integer);
    switch (item.kind) {
    case BL_ITEM_NONE: return {};
    case BL_ITEM_TEXT: return item.text;
    case BL_ITEM_DTYPE: return SCALAR_TYPES.at(static_cast<size_t>(item.integer));
    case BL_ITEM_VALUE: {
      const int *place = std::find(claim_.inputs, claim_.inputs + claim_.n_inputs, item.integer);
      at::Tensor tensor = tensor_of(inputs_[place - claim_.inputs], device_);
      if (bl_item_value(claim_.graph, &item)->kind == BL_VALUE_TENSOR) return tensor;
      number = tensor.item();
      break;
    }
    default: break;
    }
    switch (type.kind()) {
    case c10::TypeKind::TensorType: return at::native::wrapped_scalar_tensor(number);
    case c10::TypeKind::BoolType: return number.toBool();
    case c10::TypeKind::FloatType: return number.toDouble();
    default: return number;
    }
  }

  const bl_claim &claim_;
  const bl_tensor *inputs_;
  at::Device device_;
};

void add_results(const c10::IValue &value, std::vector<at::Tensor> &results) {
  if (value.isList()) {
    for (const c10::IValue &item : value.toListRef()) add_results(item, results);
  } else if (value.isScalar()) {
    results.push_back(at::scalar_to_tensor(value.toScalar()));
  } else if (value.isTensor() && value.toTensor().defined()) {
    results.push_back(value.toTensor());
  }
}

size_t match(const bl_graph *graph, size_t first) {
  bool found = false;
  bl_error ignored;
  const bl_operation &operation = graph->operations[first];
  return guarded(&ignored, [&] { found = !operation.opaque && find_operator(operation); }) ==
             BL_OK &&
         found;
}

bl_status kernel_new(const bl_claim *claim, void **kernel, bl_error *error) {
  return guarded(error, [&] {
    std::optional<c10::OperatorHandle> handle = find_operator(*claim->operations);
    TORCH_CHECK(handle, "libtorch has no such operator");
    const c10::FunctionSchema &schema = handle->schema();
    // The runtime knows of one kind of write: to the first argument of an operator such as add_.
    for (size_t i = schema.name().ends_with('_'); i < schema.arguments().size(); i++) {
      const c10::AliasInfo *alias = schema.arguments()[i].alias_info();
      TORCH_CHECK(!alias || !alias->isWrite(), "it writes to its argument ",
                  schema.arguments()[i].name(),
                  "; beamlet.export writes a graph without such writes");
    }
    *kernel = new Kernel{*handle, claim};
  });
}

void kernel_free(void *kernel) {
  delete static_cast<Kernel *>(kernel);
}

bool suits(const bl_claim *claim, const bl_device *device) {
  bool found = false;
  bl_error ignored;
  guarded(&ignored, [&] {
    std::optional<c10::OperatorHandle> handle = find_operator(*claim->operations);
    found = libtorch_has(device->backend->name) && handle &&
            handle->hasComputedKernelForDispatchKey(c10::DispatchKey::CUDA);
  });
  return found;
}

// Without a stream, on the host. A result that is made from no tensor is made there in any case.
bl_status enqueue(const void *made, void **state, const bl_stream *stream, const bl_tensor *inputs,
                  bl_tensor *outputs, bl_error *error) {
  return guarded(error, [&] {
    const Kernel &kernel = *static_cast<const Kernel *>(made);
    if (!*state) *state = new std::vector<at::Tensor>;
    auto &results = *static_cast<std::vector<at::Tensor> *>(*state);
    c10::InferenceMode inference;
    at::Device device = stream ? device_of(*stream->device) : at::Device(at::kCPU);
    StreamGuard guard(device, stream ? stream->handle : nullptr);
    Arguments arguments(*kernel.claim, inputs, device);
    torch::jit::Stack stack;
    for (const c10::Argument &declared : kernel.handle.schema().arguments())
      stack.push_back(arguments.value_of(declared));
    kernel.handle.callBoxed(stack);
    results.clear();
    for (const c10::IValue &value : stack) add_results(value, results);
    TORCH_CHECK(results.size() == kernel.claim->n_outputs, "it gave ", results.size(), " results");
    for (size_t i = 0; i < results.size(); i++) {
      if (outputs[i].data) {
        at::Tensor place = tensor_of(outputs[i], device);
        TORCH_CHECK(place.numel() == results[i].numel(), "a result has shape ", results[i].sizes(),
                    ", not ", place.sizes());
        place.copy_(results[i].reshape(place.sizes()));
      } else {
        static int64_t nothing;
        results[i] = results[i].to(SCALAR_TYPES[outputs[i].dtype], false, true,
                                   at::MemoryFormat::Contiguous);
        outputs[i] = view_of(results[i], at::kCPU);
        if (!outputs[i].data) outputs[i].data = &nothing;
      }
    }
  });
}

bl_status run(const void *made, void **state, const bl_tensor *inputs, bl_tensor *outputs,
              bl_error *error) {
  return enqueue(made, state, nullptr, inputs, outputs, error);
}

void state_free(void *state) {
  delete static_cast<std::vector<at::Tensor> *>(state);
}

} // namespace

const bl_handler bl_aten_handler = {"aten", false,      match, kernel_new, kernel_free,
                                    run,    state_free, suits, enqueue};
