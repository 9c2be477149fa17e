#include "backends/ops/native/node.h"

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>

#include "backends/ops/guarded.h"
#include "backends/ops/parallel_for.h"

namespace nnmux::ops {
namespace {

// Plugins that have been built keep these.
static_assert(sizeof(nnmux_op_tensor) == 160 && offsetof(nnmux_op_tensor, data) == 152);
static_assert(offsetof(nnmux_op_node, input_count) == 32 && offsetof(nnmux_op_node, state) == 64);
static_assert(offsetof(nnmux_op_node, global_size) == 96 && offsetof(nnmux_op_node, fail) == 144);
static_assert(offsetof(nnmux_op_node, add_argument) == 176);
static_assert(NNMUX_MAX_RANK == kMaxRank);

// Several for each thread, so that one that starts late does not hold up the rest.
constexpr int64_t kTasksPerThread = 4;

// In the order of AttributeKind, which that of nnmux_op_kind follows from 1.
constexpr std::array kKindNames = {"an integer",         "a float",          "a string",
                                   "a list of integers", "a list of floats", "a list of strings",
                                   "a tensor",           "a graph"};

void SetShape(nnmux_op_tensor& tensor, const Shape& shape) {
  tensor.shape.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, tensor.shape.dims);
  tensor.count = ElementCount(shape);
}

nnmux_op_tensor Describe(const Tensor& constant) {
  nnmux_op_tensor tensor{.type = static_cast<nnmux_type>(constant.type()),
                         .data = const_cast<std::byte*>(constant.data())};
  SetShape(tensor, constant.shape());
  return tensor;
}

std::vector<nnmux_op_tensor> Describe(const Values& values) {
  std::vector<nnmux_op_tensor> tensors(values.size(), {.shape = {.rank = NNMUX_UNKNOWN}});
  for (size_t index = 0; index < values.size(); ++index) {
    const Value* const value = values[index];
    if (value == nullptr) continue;
    tensors[index].type = static_cast<nnmux_type>(value->type);
    if (value->shape) SetShape(tensors[index], *value->shape);
    if (value->constant) tensors[index] = Describe(*value->constant);
  }
  return tensors;
}

// Other codes mean something to the daemon and its clients that a plugin cannot know.
absl::Status StatusOf(nnmux_code code, const std::string& message) {
  const bool is_kept = code == NNMUX_INVALID_ARGUMENT || code == NNMUX_UNSUPPORTED ||
                       code == NNMUX_RESOURCE_EXHAUSTED;
  return {is_kept ? static_cast<absl::StatusCode>(code) : absl::StatusCode::kInternal, message};
}

struct Elements {
  const void* data = nullptr;
  size_t count = 0;
};

// Not null even if it is empty.
template <typename List>
Elements ElementsOf(const List& list) {
  return {list.empty() ? static_cast<const void*>(&list) : list.data(), list.size()};
}

}  // namespace

NativeNode::NativeNode(const Node& node, const PluginNode& spec, bool opencl, int thread_count)
    : nnmux_op_node{.api_version = NNMUX_OP_API_VERSION,
                    .struct_size = sizeof(nnmux_op_node),
                    .name = node.name.c_str(),
                    .opset = spec.version,
                    .is_opencl = opencl ? 1 : 0,
                    .threads = thread_count,
                    .channels_last = spec.channels_last ? 1 : 0,
                    .input_count = node.inputs.size(),
                    .output_count = node.outputs.size(),
                    .fail = Fail,
                    .attribute = Find,
                    .parallel_for = Split,
                    .is_cancelled = IsCancelled,
                    .add_argument = AddArgument},
      thread_count_(thread_count),
      inputs_(Describe(node.inputs)),
      outputs_(Describe(node.outputs)) {
  inputs = inputs_.data();
  outputs = outputs_.data();
  for (const Attribute& each : spec.attributes.all()) {
    Offered& offered = attributes_.emplace_back(Offered{&each});
    if (const auto* number = std::get_if<int64_t>(&each.data)) {
      offered.floats = {static_cast<float>(*number)};
    } else if (const auto* numbers = std::get_if<Ints>(&each.data)) {
      offered.floats.assign(numbers->begin(), numbers->end());
    } else if (const auto* strings = std::get_if<std::vector<std::string>>(&each.data)) {
      for (const std::string& text : *strings) offered.strings.push_back(text.c_str());
    } else if (const auto* tensor = std::get_if<Tensor>(&each.data)) {
      offered.tensor = Describe(*tensor);
    }
  }
}

void NativeNode::SetInputShapes(const OpCall& call) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const OpTensor& input = call.inputs[index];
    if (input.type != ElementType::kUndefined) SetShape(inputs_[index], input.shape);
  }
}

void NativeNode::SetOutputShapes(const OpCall& call) {
  for (size_t index = 0; index < outputs_.size(); ++index) {
    SetShape(outputs_[index], call.outputs[index].shape);
  }
}

void NativeNode::SetData(const OpCall& call) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    inputs_[index].data = call.inputs[index].data;
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    outputs_[index].data = call.outputs[index].data;
  }
}

absl::Status NativeNode::Call(std::string_view callback_name,
                              nnmux_code (*callback)(nnmux_op_node*), const Request* request) {
  if (callback == nullptr) return absl::OkStatus();
  request_ = request;
  has_failed_ = false;
  returned_ = NNMUX_INTERNAL;
  const absl::Status status = Guarded([&] {
    returned_ = callback(this);
    if (has_failed_) return failure_;
    if (returned_ == NNMUX_OK) return absl::OkStatus();
    return StatusOf(returned_, Cat("it returned ", returned_));
  });
  request_ = nullptr;
  return status.ok() ? status : WithContext(status, callback_name);
}

void NativeNode::Record(absl::Status failure) {
  if (!has_failed_.exchange(true)) failure_ = std::move(failure);
}

nnmux_code NativeNode::Fail(nnmux_op_node* node, nnmux_code code, const char* format, ...) {
  std::array<char, 256> message{};  // With the names before it, about what a reply has room for.
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message.data(), message.size(), format, arguments);
  va_end(arguments);
  Of(node).Record(StatusOf(code, Printable(message.data())));
  return code;
}

const void* NativeNode::Find(nnmux_op_node* node, const char* name, nnmux_op_kind kind,
                             size_t* count) {
  if (count != nullptr) *count = 0;
  const std::vector<Offered>& all = Of(node).attributes_;
  const auto found =
      std::ranges::find_if(all, [&](const Offered& each) { return each.attribute->name == name; });
  if (found == all.end()) return nullptr;
  if (kind < NNMUX_OP_INT || kind > NNMUX_OP_TENSOR) {
    Of(node).Record(absl::InternalError(Cat("it asked for an attribute of kind ", kind)));
    return nullptr;
  }
  using enum AttributeKind;
  const auto wanted = static_cast<AttributeKind>(kind - NNMUX_OP_INT);
  const AttributeKind given = found->attribute->kind();
  const Attribute::Data& data = found->attribute->data;
  Elements elements;
  if ((wanted == kFloat && given == kInt) || (wanted == kFloats && given == kInts)) {
    elements = ElementsOf(found->floats);
  } else if (wanted != given) {
    Of(node).Record(Invalid("attribute ", Quoted(name), " is ",
                            kKindNames[static_cast<size_t>(given)], ", expected ",
                            kKindNames[static_cast<size_t>(wanted)]));
  } else {
    switch (given) {
      // clang-format off
      case kInt: elements = {&std::get<int64_t>(data), 1}; break;
      case kFloat: elements = {&std::get<float>(data), 1}; break;
      case kString: elements = {std::get<std::string>(data).c_str(), std::get<std::string>(data).size()}; break;
      case kInts: elements = ElementsOf(std::get<Ints>(data)); break;
      case kFloats: elements = ElementsOf(std::get<std::vector<float>>(data)); break;
      case kStrings: elements = ElementsOf(found->strings); break;
      case kTensor: elements = {&found->tensor, 1}; break;
      case kGraph: break;
        // clang-format on
    }
  }
  if (count != nullptr) *count = elements.count;
  return elements.data;
}

void NativeNode::Split(nnmux_op_node* node, int64_t count, int64_t grain, nnmux_op_task* task,
                       void* context) {
  if (count <= 0) return;
  const Request* const request = Of(node).request_;
  // Outside a run there is no class whose threads could help.
  const int threads = request != nullptr ? Of(node).thread_count_ : 1;
  const int64_t tasks = std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1,
                                            threads > 1 ? threads * kTasksPerThread : 1);
  const auto begin_of = [&](int64_t index) {
    return index * (count / tasks) + std::min(index, count % tasks);
  };
  ParallelFor(request != nullptr ? request->priority : Priority::kNormal, threads, tasks,
              [&](int64_t index, int thread) {
                task(node, context, begin_of(index), begin_of(index + 1), thread);
              });
}

int32_t NativeNode::IsCancelled(const nnmux_op_node* node) {
  const Request* const request = static_cast<const NativeNode*>(node)->request_;
  return request != nullptr && request->IsCancelled() ? 1 : 0;
}

void NativeNode::AddArgument(nnmux_op_node* node, size_t size, const void* value) {
  constexpr size_t kLargest = 1024;  // What OpenCL promises for all of a kernel's arguments.
  if (value != nullptr && size > kLargest) {
    Of(node).Record(OverLimit("a kernel argument of ", size, " bytes is over ", kLargest));
  } else if (node->is_opencl != 0) {
    Of(node).kernel_arguments_.push_back(
        {size, value != nullptr ? std::string(static_cast<const char*>(value), size) : ""});
  }
}

}  // namespace nnmux::ops
