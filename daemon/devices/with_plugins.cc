// The part of Devices that compiles a model while there are plugins.
#include <algorithm>

#include "daemon/devices/devices.h"
#include "daemon/devices/plugin_load.h"
#include "daemon/workers/workers.h"

namespace nnmux {
namespace {

// A plugin that declines nodes one by one costs a compile for each. After this many, all nodes of
// an operator that it declines go to the built-in one together.
constexpr int kMostSingleDeclines = 4;

}  // namespace

Packages DeviceChoice::PackagesFor(std::string_view backend) const {
  return plugins != nullptr ? plugins->StoredFor(backend) : Packages();
}

absl::StatusOr<PlacedModel> Devices::CompileWithPlugins(DeviceChoice choice,
                                                        Importer import) const {
  for (int attempt = 1;; ++attempt) {
    PluginLoad load(*choice.plugins, choice.declined_nodes, workers_, choice.owner);
    absl::StatusOr<PlacedModel> placed = AttemptWithPlugins(choice, import, load);
    if (placed.ok()) load.TryOverrides(*placed->executable, placed->model);
    if (!load.newly_declined().empty()) {
      const std::set<std::string> nodes =
          attempt <= kMostSingleDeclines ? load.newly_declined() : load.DeclinedAndAlike();
      choice.declined_nodes.insert(nodes.begin(), nodes.end());
      continue;
    }
    NNMUX_RETURN_IF_ERROR(load.failure());
    NNMUX_RETURN_IF_ERROR(load.WithBrokenPlugins(placed.status()));
    load.Annotate(placed->placement);
    // A wake compiles it with these same versions, and no other is kept for its sake.
    placed->settled.plugins =
        std::make_shared<const PluginSet>(choice.plugins->Narrowed(load.used()));
    return placed;
  }
}

absl::StatusOr<PlacedModel> Devices::AttemptWithPlugins(DeviceChoice choice, Importer import,
                                                        PluginLoad& load) const {
  const bool lists_fallback = std::ranges::count(choice.backends, kOnnxRuntime) > 0;
  std::optional<absl::StatusOr<Model>> model = import({ImportMode::kNodes, &load});
  // An operator that only ONNX Runtime has may stop the import short of the plugins' nodes.
  if (absl::IsUnimplemented(model->status()) && (lists_fallback || choice.is_auto))
    import({ImportMode::kNodesGuessingTypes, &load}).IgnoreError();
  if (load.used().empty()) {
    if (absl::IsFailedPrecondition(model->status())) return model->status();
    return CompileWithoutPlugins(choice, [&](ImportOptions options) -> absl::StatusOr<Model> {
      std::optional<absl::StatusOr<Model>> first = std::exchange(model, std::nullopt);
      if (first && options.mode == ImportMode::kNodes) return *std::move(first);
      first.reset();
      return import(options);
    });
  }

  absl::StatusOr<PlacedModel> placed =
      model->ok() ? Divide(choice, **std::move(model), &load) : model->status();
  if (!absl::IsUnimplemented(placed.status()) || !load.failure().ok()) return placed;
  if (!lists_fallback) {
    if (!choice.is_auto || !workers_.Probe(kOnnxRuntime).ok()) return placed;
    choice.backends.emplace_back(kOnnxRuntime);
  }
  NNMUX_ASSIGN_OR_RETURN(Model guessed, import({ImportMode::kNodesGuessingTypes, &load}));
  return Divide(choice, std::move(guessed), &load);
}

}  // namespace nnmux
