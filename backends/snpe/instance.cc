#include "backends/snpe/instance.h"

#include <algorithm>

#include "backends/vendor/whole_run.h"

namespace nnmux::snpe {
namespace {

class SnpeExecution final : public Execution {
 public:
  explicit SnpeExecution(std::shared_ptr<const Instance> instance)
      : instance_(std::move(instance)) {}

  void Start(Request& request) override { request.Complete(instance_->Run(request)); }

 private:
  const std::shared_ptr<const Instance> instance_;
};

// Gives `tensors` the order of `expected`, which clients know, and requires the same encodings.
absl::Status Match(std::span<const TensorFacts> expected, std::vector<TensorFacts>& tensors) {
  if (tensors.size() != expected.size()) {
    return Unsupported("with these shapes the model has ", tensors.size(),
                       " inputs or outputs, expected ", expected.size());
  }
  auto next = tensors.begin();
  for (const TensorFacts& port : expected) {
    const auto found = std::find_if(next, tensors.end(), [&](const TensorFacts& it) {
      return it.name == port.name && it.encoding == port.encoding && it.scale == port.scale &&
             it.zero_point == port.zero_point;
    });
    if (found == tensors.end()) {
      return Unsupported("with these shapes the tensor ", Quoted(port.name),
                         " is missing, or has another encoding");
    }
    std::iter_swap(next++, found);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Instance>> Instance::Make(
    std::shared_ptr<const SharedModel> model, const Instance* like,
    std::span<const Shape> input_shapes) {
  auto instance = std::make_shared<Instance>();
  instance->model_ = std::move(model);
  NNMUX_RETURN_IF_ERROR(instance->thread_.Run([&] { return instance->Build(like, input_shapes); }));
  return instance;
}

Instance::~Instance() {
  const auto release = [this] {
    runner_.reset();
    network_.reset();
    return absl::OkStatus();
  };
  thread_.Run(release).IgnoreError();
}

absl::Status Instance::Build(const Instance* like, std::span<const Shape> input_shapes) {
  const Source& source = model_->source;
  std::vector<TensorFacts> resized;
  if (like != nullptr) resized = like->network().inputs;
  for (size_t index = 0; index < resized.size(); ++index)
    resized[index].shape = input_shapes[index];
  NNMUX_ASSIGN_OR_RETURN(network_, Network::Build(source, resized));
  if (like != nullptr) {
    NNMUX_RETURN_IF_ERROR(Match(resized, network_->inputs));
    NNMUX_RETURN_IF_ERROR(Match(like->network().outputs, network_->outputs));
    // SNPE does not say what an instance holds, and shares no weights between them.
    kept_bytes_ = source.file.byte_size();
  }
  for (size_t index = 0; index < resized.size(); ++index) {
    if (const TensorFacts& built = network_->inputs[index]; built.shape != resized[index].shape) {
      return Unsupported("SNPE gave input ", Quoted(built.name), " the shape ",
                         ToString(built.shape), ", expected ", ToString(resized[index].shape));
    }
  }
  for (const TensorFacts& output : network_->outputs) output_shapes_.emplace_back(output.shape);
  runner_ = std::make_unique<Runner>(source, *network_, thread_);
  return runner_->Prepare();
}

absl::Status Instance::Run(Request& request) const {
  return vendor::RunWhole(request, "SNPE", network_->inputs, network_->outputs, [&] {
    return thread_.Run([&] { return runner_->Run(request, model_->profile); });
  });
}

std::unique_ptr<Execution> Instance::NewExecution() const {
  return std::make_unique<SnpeExecution>(shared_from_this());
}

}  // namespace nnmux::snpe
