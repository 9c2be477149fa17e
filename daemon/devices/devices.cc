#include "daemon/devices/devices.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "backends/cpu/optimize.h"
#include "daemon/devices/intermediates.h"
#include "daemon/devices/stopwatch.h"
#include "daemon/workers/workers.h"
#include "graph/growth.h"

namespace nnmux {
namespace {

// An accelerator must win by more than timings vary.
constexpr double kWinningMargin = 1.1;

PlacedModel Assemble(PlacedExecutable placed, Model model, DeviceChoice choice) {
  model.graph = Graph();
  return {std::move(placed), std::move(model), std::move(choice)};
}

std::string Milliseconds(int64_t nanoseconds) {
  return absl::StrFormat("%.3g ms", static_cast<double>(nanoseconds) / 1e6);
}

// Whether `challenger` is quicker than `holder`, which it says in `note`.
bool Beats(const PlacedModel& challenger, const PlacedModel& holder, TimeAccount& payer,
           std::string& note) {
  const std::string names[] = {challenger.placement.DeviceList(), holder.placement.DeviceList()};
  const absl::StatusOr<Timing> challenge = TimeModel(*challenger.executable, holder.model, payer);
  const absl::StatusOr<Timing> defence =
      challenge.ok() ? TimeModel(*holder.executable, holder.model, payer) : challenge;
  if (!defence.ok() || !challenge->finished) {
    note = Cat(names[0], " was passed over, since it could not be timed: ",
               defence.ok() ? "a run takes too long" : defence.status().message());
    return false;
  }
  // Only the holder is excused its waiting, so that a busy moment cannot move a model off the CPU.
  note = Cat("a run took ", Milliseconds(challenge->elapsed_ns), " on ", names[0], " and ",
             defence->finished ? "" : "over ", Milliseconds(defence->working_ns), " on ", names[1]);
  return static_cast<double>(challenge->elapsed_ns) * kWinningMargin <
         static_cast<double>(defence->working_ns);
}

}  // namespace

Devices::Devices(const Backend& cpu, Workers& workers, const OpRegistry& ops,
                 OffloadPlanning offload)
    : cpu_(cpu), workers_(workers), ops_(ops), offload_(std::move(offload)) {}

absl::StatusOr<PlacedModel> Devices::Compile(DeviceChoice choice, Importer import,
                                             std::shared_ptr<TimeAccount> payer) const {
  const std::vector<std::string> contenders = std::exchange(choice.contenders, {});
  if (choice.format != nullptr) return CompileVendorModel(choice, import);
  if (payer == nullptr) payer = own_time_;
  absl::StatusOr<PlacedModel> best = CompileWithoutContest(choice, import);
  std::vector<std::string> notes;
  for (const std::string& contender : contenders) {
    if (!best.ok() && !absl::IsUnimplemented(best.status())) break;
    DeviceChoice other = choice;
    other.backends.insert(other.backends.begin(), contender);
    absl::StatusOr<PlacedModel> placed = CompileWithoutContest(std::move(other), import);
    std::string& note = notes.emplace_back();
    if (!placed.ok()) {
      note = Cat(contender, " was passed over: ", placed.status().message());
    } else if (placed->placement.devices[0] != contender) {
      note = placed->placement.notes.empty()
                 ? Cat(contender, " was passed over, since it takes too little of the model")
                 : placed->placement.notes[0];
    } else if (!best.ok() || Beats(*placed, *best, *payer, note)) {
      best = std::move(placed);
    }
  }
  std::erase(notes, "");
  if (best.ok())
    best->placement.notes.insert(best->placement.notes.end(), notes.begin(), notes.end());
  return best;
}

absl::StatusOr<PlacedModel> Devices::CompileWithoutContest(DeviceChoice choice,
                                                           Importer import) const {
  // One limit for all phases, which the import raises for each file that it reads. Each phase's own
  // would multiply what the one before had made.
  const GrowthLimit limit(GrowthLimit::kBase);
  const bool takes_plugins =
      choice.plugins != nullptr && std::ranges::count(choice.backends, "cpu") > 0;
  return takes_plugins ? CompileWithPlugins(std::move(choice), import)
                       : CompileWithoutPlugins(std::move(choice), import);
}

absl::StatusOr<PlacedModel> Devices::CompileWithoutPlugins(DeviceChoice choice,
                                                           Importer import) const {
  const auto lists = [&](std::string_view name) {
    return std::ranges::count(choice.backends, name) > 0;
  };
  absl::StatusOr<PlacedModel> placed;
  if (choice.backends[0] == "cpu") {
    placed = CompileOnCpu(choice, import);
    if (!absl::IsUnimplemented(placed.status())) return placed;
  }
  if (lists(kOnnxRuntime)) return CompileWithOnnxRuntime(choice, import);
  if (choice.backends.size() > 1 || !lists("cpu")) placed = CompileInParts(choice, import);
  if (!absl::IsUnimplemented(placed.status()) || !choice.is_auto) return placed;

  const std::string refusal(placed.status().message());
  if (const absl::Status found = workers_.Probe(kOnnxRuntime).status(); !found.ok()) {
    return Unsupported(refusal, "; the onnxruntime backend has more operators, but ",
                       found.message());
  }
  choice.backends.emplace_back(kOnnxRuntime);
  placed = CompileWithOnnxRuntime(choice, import);
  if (!absl::IsUnimplemented(placed.status())) return placed;
  return Unsupported(refusal, "; nor can onnxruntime run it: ", placed.status().message());
}

absl::StatusOr<PlacedModel> Devices::CompileWithOnnxRuntime(const DeviceChoice& choice,
                                                            Importer import) const {
  // Given the file itself, it keeps all its own fusions. But it then takes every node.
  const bool is_first = choice.backends[0] == kOnnxRuntime;
  absl::StatusOr<PlacedModel> parts;
  if (!is_first || choice.intermediates) parts = CompileInParts(choice, import);
  if (parts.ok() || choice.intermediates) return parts;

  absl::StatusOr<PlacedModel> whole = CompileWhole(choice, import);
  if (whole.ok() && !is_first) {
    whole->placement.notes.push_back(
        Cat("the model could not be divided: ", parts.status().message()));
  }
  if (whole.ok()) return whole;
  if (is_first) parts = CompileInParts(choice, import);
  return parts.ok() || absl::IsNotFound(whole.status()) ? std::move(parts) : std::move(whole);
}

absl::StatusOr<PlacedModel> Devices::CompileWhole(const DeviceChoice& choice,
                                                  Importer import) const {
  NNMUX_ASSIGN_OR_RETURN(Model model, import(ImportMode::kWhole));
  NNMUX_ASSIGN_OR_RETURN(const auto backend,
                         workers_.Open(kOnnxRuntime, {choice.owner, choice.allow_fp16}));
  NNMUX_ASSIGN_OR_RETURN(auto executable, backend->Compile(std::move(model.graph)));
  return Assemble({std::move(executable), {.devices = {kOnnxRuntime}}}, std::move(model), choice);
}

absl::StatusOr<PlacedModel> Devices::CompileOnCpu(const DeviceChoice& choice,
                                                  Importer import) const {
  NNMUX_ASSIGN_OR_RETURN(Model model, import(ImportMode::kNodes));
  if (choice.intermediates) {
    NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(model.graph));
    NNMUX_RETURN_IF_ERROR(ExposeIntermediates(model));
  }
  // No copy is kept, so that each weight is freed as it is packed.
  NNMUX_ASSIGN_OR_RETURN(auto executable, cpu_.Compile(std::move(model.graph)));
  return Assemble({std::move(executable), {.devices = {"cpu"}}}, std::move(model), choice);
}

absl::StatusOr<PlacedModel> Devices::CompileInParts(const DeviceChoice& choice,
                                                    Importer import) const {
  const bool may_guess = std::ranges::count(choice.backends, kOnnxRuntime) > 0;
  NNMUX_ASSIGN_OR_RETURN(Model model,
                         import(may_guess ? ImportMode::kNodesGuessingTypes : ImportMode::kNodes));
  return Divide(choice, std::move(model), nullptr);
}

absl::StatusOr<PlacedModel> Devices::Divide(const DeviceChoice& choice, Model model,
                                            const Backend* plugins) const {
  NNMUX_RETURN_IF_ERROR(RewriteForAnyBackend(model.graph));
  if (choice.intermediates) NNMUX_RETURN_IF_ERROR(ExposeIntermediates(model));
  std::vector<std::shared_ptr<const Backend>> opened;
  std::vector<const Backend*> backends;
  for (const std::string& name : choice.backends) {
    // No tenant gets a worker of the backend that runs code.
    if (name == kNnstreamerFormat.backend) continue;
    if (name != "cpu") {
      NNMUX_ASSIGN_OR_RETURN(opened.emplace_back(),
                             workers_.Open(name, {choice.owner, choice.allow_fp16}));
    }
    backends.push_back(name == "cpu" ? &cpu_ : opened.back().get());
  }
  if (backends.empty()) return Unsupported("nnstreamer runs only the filters of named models");
  if (plugins != nullptr) backends.push_back(plugins);
  NNMUX_ASSIGN_OR_RETURN(PlacedExecutable placed, Place(model.graph, backends, offload_));
  return Assemble(std::move(placed), std::move(model), choice);
}

}  // namespace nnmux
