#include "graph/import/tflite_model.h"

#include <algorithm>

#include "graph/import/ports.h"
#include "graph/import/tflite_node.h"

namespace nnmux {
namespace {

constexpr uint32_t kSchemaVersion = 3;

absl::StatusOr<const tflite::Model*> Verify(std::span<const std::byte> bytes) {
  // In a larger file, only weights follow the FlatBuffer.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()),
                                 std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!tflite::VerifyModelBuffer(verifier)) {
    return Invalid("the TFLite model is cut short or corrupt (it has ", bytes.size(), " bytes)");
  }
  const tflite::Model* model = tflite::GetModel(bytes.data());
  if (model->version() != kSchemaVersion) {
    return Unsupported("TFLite schema version ", model->version(), " is not supported, expected ",
                       kSchemaVersion);
  }
  return model;
}

absl::StatusOr<Port> ReadPort(TfliteFile& file, const tflite::Subgraph& subgraph, int64_t index) {
  NNMUX_ASSIGN_OR_RETURN(const tflite::Tensor* tensor, At(subgraph.tensors(), index, "tensor"));
  NNMUX_ASSIGN_OR_RETURN(const TfliteTensor info, file.Describe(*tensor));
  Port port{info.name.empty() ? Cat("#", index) : info.name, info.type};
  port.dimensions.emplace();
  for (const int64_t extent : info.extents) port.dimensions->push_back({extent});
  if (info.scales.size() == 1) {
    port.scale = info.scales[0];
    port.zero_point = static_cast<int32_t>(info.zero_points[0]);
  }
  return port;
}

}  // namespace

bool IsTflite(std::span<const std::byte> bytes) {
  return bytes.size() >= sizeof(flatbuffers::uoffset_t) + flatbuffers::kFileIdentifierLength &&
         tflite::ModelBufferHasIdentifier(bytes.data());
}

absl::StatusOr<Model> ImportTflite(std::span<const std::byte> bytes, PluginFinder* plugins) {
  std::vector<std::byte> aligned;  // FlatBuffers are read in place.
  if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(int64_t) != 0) {
    aligned.assign(bytes.begin(), bytes.end());
    bytes = aligned;
  }
  NNMUX_ASSIGN_OR_RETURN(const tflite::Model* root, Verify(bytes));
  TfliteFile file(bytes, *root);
  NNMUX_ASSIGN_OR_RETURN(const tflite::Subgraph* main, At(root->subgraphs(), 0, "subgraph"));

  Model model{.format = "tflite"};
  for (const int64_t index : ToInts(main->inputs())) {
    NNMUX_ASSIGN_OR_RETURN(Port port, ReadPort(file, *main, index));
    NNMUX_RETURN_IF_ERROR(AddModelInput(model, std::move(port)).status());
  }
  Builder builder(model.graph);
  file.plugins = plugins;
  file.main_builder = &builder;
  TfliteVariables variables(model, builder, file.budget());
  const Values inputs = model.graph.inputs();
  NNMUX_ASSIGN_OR_RETURN(const Values outputs,
                         AddTfliteSubgraph(file, 0, builder, inputs, &variables));
  if (outputs.empty()) return Invalid("the graph has no outputs");
  for (size_t index = 0; index < outputs.size(); ++index) {
    NNMUX_ASSIGN_OR_RETURN(Port port, ReadPort(file, *main, main->outputs()->Get(index)));
    NNMUX_RETURN_IF_ERROR(AddModelOutput(model, std::move(port), outputs[index]));
  }
  NNMUX_RETURN_IF_ERROR(variables.AddOutputs());
  model.graph.RemoveUnused();
  if (root->description() != nullptr) {
    model.metadata.emplace_back("description", root->description()->str());
  }
  return model;
}

}  // namespace nnmux
