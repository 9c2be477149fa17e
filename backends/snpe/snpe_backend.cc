#include "backends/snpe/snpe_backend.h"

#include <algorithm>

#include "backends/recent_plans.h"
#include "backends/snpe/instance.h"

namespace nnmux::snpe {
namespace {

// For shapes other than the file's, to which nothing is bound. Each has a copy of the weights.
constexpr size_t kMostIdleInstances = 4;

// A .dlc has one shape for each input, and does not say which extents SNPE could change.
bool IsResizable(const ModelSettings& settings, const Shape& shape, size_t axis) {
  using enum ModelSettings::Resizable;
  return settings.resizable == kAll || (settings.resizable == kBatch && axis == 0 && shape[0] == 1);
}

Port PortOf(const TensorFacts& tensor, absl::FunctionRef<bool(size_t axis)> is_dynamic) {
  Port port{tensor.name, tensor.type, std::vector<Dimension>(tensor.shape.size()), tensor.scale,
            tensor.zero_point};
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (!is_dynamic(axis)) (*port.dimensions)[axis].extent = tensor.shape[axis];
  }
  return port;
}

class SnpeModel final : public Executable {
 public:
  static absl::StatusOr<std::shared_ptr<SnpeModel>> Open(const Runtime& runtime,
                                                         const Graph& opaque) {
    NNMUX_ASSIGN_OR_RETURN(Source source, Source::Of(runtime, opaque));
    auto model = std::make_shared<SnpeModel>();
    model->shared_ = std::make_shared<SharedModel>(std::move(source));
    NNMUX_ASSIGN_OR_RETURN(model->original_, Instance::Make(model->shared_));
    return model;
  }

  OpaqueFacts Facts() const {
    const Network& network = original_->network();
    const ModelSettings& settings = shared_->source.settings;
    OpaqueFacts facts;
    bool may_change = false;
    for (const TensorFacts& input : network.inputs) {
      facts.inputs.push_back(PortOf(input, [&](size_t axis) {
        const bool is_resizable = IsResizable(settings, input.shape, axis);
        may_change |= is_resizable;
        return is_resizable;
      }));
    }
    for (const TensorFacts& output : network.outputs) {
      facts.outputs.push_back(PortOf(output, [&](size_t axis) {
        return may_change && (axis == 0 || settings.resizable == ModelSettings::Resizable::kAll);
      }));
    }
    if (!network.model_version.empty()) {
      facts.metadata.emplace_back("model_version", network.model_version);
    }
    return facts;
  }

  // Each build has had its own say in the order of the ports.
  absl::Status CheckPorts(const Graph& graph) const {
    const auto is_same = [](const Value* value, const TensorFacts& tensor) {
      return value->name == tensor.name && value->type == tensor.type;
    };
    const Network& network = original_->network();
    if (std::ranges::equal(graph.inputs(), network.inputs, is_same) &&
        std::ranges::equal(graph.outputs(), network.outputs, is_same)) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(
        "SNPE now gives the model other inputs or outputs than it did; load it again");
  }

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> input_shapes) const override {
    const std::vector<TensorFacts>& inputs = original_->network().inputs;
    if (std::ranges::equal(input_shapes, inputs, {}, {}, &TensorFacts::shape)) return original_;
    NNMUX_RETURN_IF_ERROR(CheckShapes(input_shapes));
    if (std::shared_ptr<const Plan> known = recent_.Find(input_shapes)) return known;
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Instance> instance,
                           Instance::Make(shared_, original_.get(), input_shapes));
    recent_.Keep(input_shapes, instance, /*bytes=*/0, /*most_bytes=*/0);
    return instance;
  }

  size_t weight_bytes() const override { return shared_->source.file.byte_size(); }

  absl::StatusOr<Properties> Manage(const Properties& changes) const override {
    const Source& source = shared_->source;
    int32_t profile = shared_->profile;
    for (const auto& [name, value] : changes) {
      if (name != "profile") return Invalid("cannot set ", Quoted(name), ", only profile");
      NNMUX_ASSIGN_OR_RETURN(const ModelSettings changed, source.settings.With({{name, value}}));
      if (source.runtime.api.SNPE_SetPerformanceProfile == nullptr) {
        return Unsupported("SNPE ", Printable(source.runtime.api.version),
                           " fixes the profile at loading; set it in the model's settings");
      }
      profile = changed.profile;
    }
    if (!changes.empty()) shared_->profile = profile;
    const bool was_cached = original_->network().came_from_cache;
    return Properties{{"runtimes", Names(source.settings.runtimes)},
                      {"profile", std::string(ProfileName(profile))},
                      {"init_cache", source.digest.empty() ? "off"
                                     : was_cached          ? "hit"
                                                           : "miss"}};
  }

 private:
  absl::Status CheckShapes(std::span<const Shape> shapes) const {
    const std::vector<TensorFacts>& inputs = original_->network().inputs;
    if (shapes.size() != inputs.size()) {
      return Invalid("there are ", shapes.size(), " inputs, expected ", inputs.size());
    }
    for (size_t index = 0; index < shapes.size(); ++index) {
      const Shape& shape = shapes[index];
      const Shape& original = inputs[index].shape;
      bool fits = shape.size() == original.size();
      for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
        fits =
            shape[axis] == original[axis] || IsResizable(shared_->source.settings, original, axis);
      }
      const std::string given = Cat("input ", Quoted(inputs[index].name), " is ", ToString(shape));
      if (!fits) {
        return Invalid(given, ", but the file has ", ToString(original),
                       "; see the setting resizable");
      }
      if (ElementCount(shape) == 0) return Unsupported(given, ", but SNPE takes no empty tensor");
    }
    return absl::OkStatus();
  }

  std::shared_ptr<SharedModel> shared_;
  std::shared_ptr<const Instance> original_;
  mutable RecentPlans recent_{kMostIdleInstances};
};

class SnpeBackend final : public Backend {
 public:
  explicit SnpeBackend(std::unique_ptr<const Runtime> runtime) : runtime_(std::move(runtime)) {}

  std::string_view name() const override { return "snpe"; }

  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    NNMUX_RETURN_IF_ERROR(OpaqueModel::Of(graph, "dlc").status());
    return Backend::Supports(graph);
  }

  // Only a built network has ports. The init cache spares Compile() most of the work.
  absl::StatusOr<OpaqueFacts> Describe(const Graph& opaque) const override {
    NNMUX_ASSIGN_OR_RETURN(const auto model, SnpeModel::Open(*runtime_, opaque));
    return model->Facts();
  }

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<SnpeModel> model, SnpeModel::Open(*runtime_, graph));
    NNMUX_RETURN_IF_ERROR(model->CheckPorts(graph));
    return model;
  }

  // An execution cannot be interrupted.
  void Review() const override {}

 private:
  const std::unique_ptr<const Runtime> runtime_;
};

}  // namespace

absl::StatusOr<OpenedModule> OpenBackend(const ModuleEnvironment& environment) {
  NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<const Runtime> runtime, Runtime::Open(environment));
  DeviceInfo device = runtime->device;
  return OpenedModule{std::make_unique<SnpeBackend>(std::move(runtime)), std::move(device)};
}

}  // namespace nnmux::snpe
