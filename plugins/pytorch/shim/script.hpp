// The `torchscript` engine: a thin layer over libtorch's interpreter. It is compiled as a part of
// engine.cpp, since libtorch's headers take most of a file's time.
#ifndef BEAMLET_SHIM_SCRIPT_HPP
#define BEAMLET_SHIM_SCRIPT_HPP

#include <torch/csrc/jit/passes/inline_fork_wait.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include <mutex>
#include <set>

#include "engine.h"
#include "libtorch.h"

namespace script {

namespace jit = torch::jit;

struct Model {
  at::Device device = at::kCPU;
  jit::Module module;
  jit::Function *forward = nullptr;
  std::vector<bl_formal> arguments;
  bl_script_info info = {};
  bool assigns = false; // to its own attributes, so calls take turns
  std::mutex turn;
};

template <typename Visit>
void each_node(jit::Block *block, const Visit &visit) {
  for (jit::Node *node : block->nodes()) {
    visit(node);
    for (jit::Block *inner : node->blocks()) each_node(inner, visit);
  }
}

inline c10::TypePtr without_none(const c10::TypePtr &type) {
  const auto *optional = type->castRaw<c10::OptionalType>();
  return optional ? optional->getElementType() : type;
}

inline bl_formal_kind kind_of(const c10::TypePtr &type) {
  auto is_tensor = [](const c10::TypePtr &t) { return t->kind() == c10::TypeKind::TensorType; };
  at::ArrayRef<c10::TypePtr> parts = type->containedTypes();
  switch (type->kind()) {
  case c10::TypeKind::TensorType: return BL_FORMAL_TENSOR;
  case c10::TypeKind::FloatType: return BL_FORMAL_FLOAT;
  case c10::TypeKind::IntType: return BL_FORMAL_INT;
  case c10::TypeKind::BoolType: return BL_FORMAL_BOOL;
  case c10::TypeKind::TupleType:
    return std::ranges::all_of(parts, is_tensor) ? BL_FORMAL_TUPLE : BL_FORMAL_OTHER;
  case c10::TypeKind::ListType: return is_tensor(parts[0]) ? BL_FORMAL_LIST : BL_FORMAL_OTHER;
  case c10::TypeKind::DictType:
    return parts[0]->kind() == c10::TypeKind::StringType && is_tensor(parts[1]) ? BL_FORMAL_DICT
                                                                                : BL_FORMAL_OTHER;
  default: return BL_FORMAL_OTHER;
  }
}

inline void note_weight(Model &model, const at::Tensor &weight) {
  if (!model.info.real && weight.defined() && weight.is_floating_point() && weight.dim() > 0) {
    model.info.real = view_of(weight, weight.device()).dtype;
  }
}

// Whether the node writes to an attribute in place, directly or through views.
inline bool writes_attribute(jit::Node *node) {
  const c10::FunctionSchema *schema = node->maybeSchema();
  if (!schema || schema->arguments().empty()) return false;
  const c10::AliasInfo *alias = schema->arguments()[0].alias_info();
  if (!alias || !alias->isWrite()) return false;
  do {
    node = node->input(0)->node();
    schema = node->maybeSchema();
  } while (schema && !node->inputs().empty() && !schema->returns().empty() &&
           schema->returns()[0].alias_info());
  return node->kind() == c10::prim::GetAttr;
}

inline bool is_in_training_mode(jit::Node *node) {
  auto holds = [&](const char *flag) {
    return node->hasNamedInput(flag) &&
           jit::constant_as<bool>(node->namedInput(flag)).value_or(false);
  };
  auto has = [&](const char *name) {
    return node->hasNamedInput(name) &&
           jit::constant_as<double>(node->namedInput(name)).value_or(0) > 0;
  };
  if (!node->maybeSchema()) return false;
  if (node->kind() == c10::aten::batch_norm) {
    return holds("training") && !node->namedInput("running_mean")->mustBeNone();
  }
  return holds("train") && (has("p") || has("dropout"));
}

inline void survey(Model &model, jit::Graph &frozen, bool saved_frozen) {
  std::set<std::string> assigned, read;
  each_node(frozen.block(), [&](jit::Node *node) {
    if (node->kind() == c10::prim::SetAttr) assigned.insert(node->s(c10::attr::name));
    if (node->kind() == c10::prim::GetAttr) read.insert(node->s(c10::attr::name));
    if (node->kind() == c10::prim::Constant && saved_frozen) {
      auto value = jit::toIValue(node->output());
      if (value && value->isTensor()) note_weight(model, value->toTensor());
    }
    model.info.keeps_state |= writes_attribute(node);
    model.info.training |= is_in_training_mode(node);
  });
  model.assigns = !assigned.empty();
  for (const std::string &name : assigned) model.info.keeps_state |= read.contains(name);
}

inline bl_status load(const bl_engine_spec *spec, void **loaded, bl_error *error) {
  return guarded(error, [&] {
    auto model = std::make_unique<Model>();
    model->device = device_of(*spec->device);
    jit::Module saved = jit::load(spec->library, model->device);
    TORCH_CHECK(saved.find_method("forward"), "it has no method forward()");
    bool saved_frozen = !saved.hasattr("training");
    saved.eval();
    for (const at::Tensor &weight : saved.parameters()) note_weight(*model, weight);

    // A fork would start threads, and a trace names the device that it was made on.
    std::shared_ptr<jit::Graph> graph = saved.get_method("forward").graph();
    jit::Inline(*graph);
    jit::InlineForkWait(graph);
    jit::Inline(*graph);
    each_node(graph->block(), [&](jit::Node *node) {
      if (node->kind() == c10::prim::Constant &&
          node->output()->type()->kind() == c10::TypeKind::DeviceObjType) {
        node->s_(c10::attr::value, model->device.str());
      }
    });

    model->module = jit::freeze(saved);
    jit::Method forward = model->module.get_method("forward");
    model->forward = &forward.function();
    survey(*model, *forward.graph(), saved_frozen);
    for (const c10::Argument &a : at::ArrayRef(model->forward->getSchema().arguments()).slice(1)) {
      c10::TypePtr type = without_none(a.type());
      model->arguments.push_back({a.name().c_str(), kind_of(type), type->containedTypes().size(),
                                  a.default_value() || type != a.type()});
    }
    model->info.arguments = model->arguments.data();
    model->info.n_arguments = model->arguments.size();
    await_weights(model->device);
    *loaded = model.release();
  });
}

inline void unload(void *model) {
  delete static_cast<Model *>(model);
}

inline const bl_script_info *describe(void *model) {
  return &static_cast<Model *>(model)->info;
}

inline c10::IValue argument_of(const Model &model, size_t place, const bl_engine_call &call) {
  const c10::Argument &declared = model.forward->getSchema().arguments()[place + 1];
  Session parts;
  std::vector<const char *> keys;
  for (size_t i = 0; i < call.n_inputs; i++) {
    if (call.slots[i].argument != place) continue;
    parts.push_back(tensor_of(call.inputs[i], model.device));
    keys.push_back(call.slots[i].key);
  }
  if (parts.empty()) return declared.default_value().value_or(c10::IValue());
  switch (model.arguments[place].kind) {
  case BL_FORMAL_FLOAT: return parts[0].item<double>();
  case BL_FORMAL_INT: return parts[0].item<int64_t>();
  case BL_FORMAL_BOOL: return parts[0].item<bool>();
  case BL_FORMAL_LIST: return parts;
  case BL_FORMAL_TUPLE:
    return c10::ivalue::Tuple::createNamed(std::vector<c10::IValue>(parts.begin(), parts.end()),
                                           without_none(declared.type()));
  case BL_FORMAL_DICT: {
    c10::Dict<std::string, at::Tensor> dict;
    for (size_t i = 0; i < parts.size(); i++) dict.insert(keys[i], parts[i]);
    return dict;
  }
  default: return parts[0];
  }
}

// Names the tensors in a result as torch.export does. None is left out.
inline void flatten(const c10::IValue &value, const std::string &name, bool outermost,
                    Session &outputs, std::string &names) {
  auto part = [&](const c10::IValue &item, const std::string &key) {
    flatten(item, name.empty() ? key : name + "." + key, false, outputs, names);
  };
  auto place = [&](const c10::IValue &item, size_t i) {
    return outermost && item.isTensor() ? "" : std::to_string(i);
  };
  if (value.isGenericDict()) {
    for (const auto &entry : value.toGenericDict()) part(entry.value(), c10::str(entry.key()));
  } else if (value.isList()) {
    size_t i = 0;
    for (const c10::IValue &item : value.toListRef()) part(item, place(item, i++));
  } else if (value.isTuple()) {
    const auto &fields = value.toTupleRef().type()->schema();
    size_t i = 0;
    for (const c10::IValue &item : value.toTupleRef().elements()) {
      part(item, fields ? fields->arguments()[i].name() : place(item, i));
      i++;
    }
  } else if (!value.isNone()) {
    TORCH_CHECK(value.isTensor(), "it returns ", value.type()->annotation_str(),
                ", and only a tensor can go in a column");
    outputs.push_back(value.toTensor());
    names += name + "\n";
  }
}

inline bl_status run(void *loaded, void **session, const bl_engine_call *call, bl_error *error) {
  return guarded(error, [&] {
    Model &model = *static_cast<Model *>(loaded);
    Session &outputs = session_at(session);
    c10::InferenceMode inference;
    StreamGuard guard(model.device, call->stream->handle);
    // The optimiser changes the arithmetic after some calls, so results would depend on timing.
    jit::GraphOptimizerEnabledGuard optimizer(false);
    std::unique_lock turn(model.turn, std::defer_lock);
    if (model.assigns) turn.lock();
    outputs.clear();
    jit::Stack stack = {model.module._ivalue()};
    for (size_t i = 0; i < model.arguments.size(); i++) {
      stack.push_back(argument_of(model, i, *call));
    }
    model.forward->run(stack);
    std::string names;
    flatten(stack.at(0), "", true, outputs, names);
    for (size_t i = 0; i < std::min(outputs.size(), call->n_outputs); i++) {
      outputs[i] = outputs[i].to(model.device).resolve_neg();
      call->outputs[i] = view_of(outputs[i], model.device);
    }
    if (!call->results) return;
    TORCH_CHECK(names.size() < sizeof call->results->names, "its results' names are too long");
    call->results->count = outputs.size();
    memcpy(call->results->names, names.c_str(), names.size() + 1);
  });
}

} // namespace script

#endif
