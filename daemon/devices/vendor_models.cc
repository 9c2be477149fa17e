// Compiling a model that only its vendor's runtime can read.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "daemon/devices/devices.h"
#include "daemon/workers/workers.h"
#include "graph/opaque.h"

namespace nnmux {

absl::StatusOr<size_t> Devices::Rank(const VendorFormat* format, const DeviceChoice& choice) const {
  const auto takes_it = [&](const std::string& backend) {
    return VendorFormat::OfBackend(backend) == format;
  };
  const auto position = static_cast<size_t>(std::ranges::find_if(choice.backends, takes_it) -
                                            choice.backends.begin());
  // Where `auto` is among the devices, a vendor's own file goes before what it would do otherwise.
  const auto automatic =
      static_cast<size_t>(std::ranges::find(choice.backends, "cpu") - choice.backends.begin());
  if (format == nullptr) return 2 * position + 1;
  if (position < choice.backends.size()) return 2 * position;
  const std::string needs =
      Cat("a model in the format ", Quoted(format->name), " runs only on ", format->backend);
  if (const absl::Status found = workers_.Probe(std::string(format->backend)).status();
      !found.ok()) {
    return Unsupported(needs, ", which is not available: ", found.message());
  }
  if (choice.is_auto) return 2 * automatic;
  return Unsupported(needs, ", not on ", absl::StrJoin(choice.backends, ","));
}

absl::StatusOr<PlacedModel> Devices::CompileVendorModel(const DeviceChoice& choice,
                                                        Importer import) const {
  NNMUX_RETURN_IF_ERROR(Rank(choice.format, choice).status());
  if (choice.intermediates) {
    return Unsupported("a model in the format ", Quoted(choice.format->name),
                       " does not give out its intermediate results");
  }
  const std::string name(choice.format->backend);
  NNMUX_ASSIGN_OR_RETURN(Model model, import(ImportMode::kWhole));
  NNMUX_ASSIGN_OR_RETURN(const OpaqueModel opaque, OpaqueModel::Of(model.graph, model.format));
  NNMUX_ASSIGN_OR_RETURN(const auto backend, workers_.Open(name, {choice.owner, choice.allow_fp16,
                                                                  choice.PackagesFor(name)}));
  NNMUX_ASSIGN_OR_RETURN(OpaqueFacts facts, backend->Describe(model.graph));
  NNMUX_ASSIGN_OR_RETURN(auto executable, backend->Compile(opaque.ToGraph(facts)));
  return PlacedModel{{std::move(executable), {.devices = {name}}},
                     {.format = std::move(model.format),
                      .inputs = std::move(facts.inputs),
                      .outputs = std::move(facts.outputs),
                      .metadata = std::move(facts.metadata)},
                     choice};
}

}  // namespace nnmux
