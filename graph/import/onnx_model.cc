#include "graph/import/onnx_model.h"

#include <google/protobuf/arena.h>

#include <climits>
#include <new>

#include "graph/import/onnx_scope.h"
#include "graph/import/onnx_whole.h"
#include "graph/import/ports.h"

namespace nnmux {
namespace {

// Two bytes of a hostile file parse into a message of two hundred, so the parser's arena is
// limited. Its allocator takes no context, hence the thread's variable.
thread_local size_t arena_bytes_left = 0;

google::protobuf::ArenaOptions LimitedArena(size_t file_bytes) {
  // Raw weights are not on the arena; weights in typed fields are, at up to four bytes for one.
  arena_bytes_left = (size_t{256} << 20) + 4 * file_bytes;
  google::protobuf::ArenaOptions options;
  options.max_block_size = size_t{1} << 20;
  options.block_alloc = [](size_t size) {
    if (size > arena_bytes_left) throw std::bad_alloc();
    arena_bytes_left -= size;
    return ::operator new(size);
  };
  options.block_dealloc = [](void* block, size_t) { ::operator delete(block); };
  return options;
}

absl::Status Parse(std::span<const std::byte> bytes, onnx::Model& file, RawDataPlaces& places) {
  if (bytes.size() > INT_MAX) {
    return OverLimit("an ONNX file holds at most 2 GiB; store the weights as external data");
  }
  if (ParseLeavingWeights(bytes, file, places) && file.has_graph()) {
    return absl::OkStatus();
  }
  constexpr std::byte kIrVersionTag{0x08};  // What every writer puts first.
  if (bytes.front() != kIrVersionTag) return Invalid("this is neither an ONNX nor a TFLite model");
  return Invalid("the ONNX model is cut short or corrupt (it has ", bytes.size(), " bytes)");
}

absl::Status ImportMainGraph(const onnx::Graph& graph, OnnxScope& scope, Model& model) {
  NNMUX_RETURN_IF_ERROR(scope.AddInitializers(graph));
  for (const onnx::ValueInfo& input : graph.input()) {
    if (scope.HasConstant(input.name())) continue;  // Old files list weights as inputs too.
    NNMUX_ASSIGN_OR_RETURN(Port port, ReadPort(input, "input"));
    NNMUX_ASSIGN_OR_RETURN(Value* const value, AddModelInput(model, std::move(port)));
    NNMUX_RETURN_IF_ERROR(scope.Define(input.name(), value));
  }
  NNMUX_ASSIGN_OR_RETURN(const Values outputs, scope.AddBody(graph));
  if (outputs.empty()) return Invalid("the graph has no outputs");
  for (int index = 0; index < graph.output_size(); ++index) {
    NNMUX_ASSIGN_OR_RETURN(Port port, ReadPort(graph.output(index), "output"));
    NNMUX_RETURN_IF_ERROR(AddModelOutput(model, std::move(port), outputs[index]));
  }
  return absl::OkStatus();
}

absl::StatusOr<Model> ImportNodes(const onnx::Model& file, OnnxImport& shared) {
  OnnxFrame frame;
  NNMUX_RETURN_IF_ERROR(ReadOpsets(file.opset_import(), shared.opsets));
  for (const onnx::Function& function : file.functions()) {
    if (!shared.functions.emplace(FunctionKey(function), &function).second) {
      return Invalid("function ", Quoted(function.name()), " is defined twice");
    }
  }

  Model model{.format = "onnx"};
  Builder builder(model.graph);
  shared.main_builder = &builder;
  OnnxScope scope(shared, frame, builder);
  NNMUX_RETURN_IF_ERROR(ImportMainGraph(file.graph(), scope, model));
  model.graph.RemoveUnused();
  return model;
}

}  // namespace

absl::StatusOr<Model> ImportOnnx(std::span<const std::byte> bytes,
                                 const ExternalFileReader& read_external_file,
                                 ImportOptions options) {
  google::protobuf::Arena arena(LimitedArena(bytes.size()));
  onnx::Model& file = *google::protobuf::Arena::CreateMessage<onnx::Model>(&arena);
  RawDataPlaces raw_data;
  NNMUX_RETURN_IF_ERROR(Parse(bytes, file, raw_data));
  if (file.opset_import().empty()) {
    return Unsupported("the model has no opset_import; it is cut short, or older than opsets");
  }

  ImportBudget budget;
  budget.AllowFor(bytes.size());
  OnnxImport shared{budget, OnnxTensorReader(std::move(raw_data), read_external_file, budget)};
  shared.plugins = options.plugins;
  shared.guesses_types = options.mode == ImportMode::kNodesGuessingTypes;
  NNMUX_ASSIGN_OR_RETURN(Model model, options.mode == ImportMode::kWhole
                                          ? ImportWholeOnnx(file, bytes, shared.tensors, budget)
                                          : ImportNodes(file, shared));
  for (const onnx::Entry& entry : file.metadata_props()) {
    model.metadata.emplace_back(entry.key(), entry.value());
  }
  const std::pair<const char*, std::string> fields[] = {
      {"onnx.producer_name", file.producer_name()},
      {"onnx.domain", file.domain()},
      {"onnx.model_version", file.has_model_version() ? Cat(file.model_version()) : ""},
      {"onnx.doc_string", file.doc_string()},
      {"onnx.graph.name", file.graph().name()},
      {"onnx.graph.doc_string", file.graph().doc_string()}};
  for (const auto& [key, value] : fields) {
    if (!value.empty()) model.metadata.emplace_back(key, value);
  }
  return model;
}

}  // namespace nnmux
