#include "daemon/models/model_version.h"

#include <algorithm>

#include "daemon/models/model_keeper.h"
#include "daemon/workers/changes.h"
#include "exec/spinner.h"

namespace nnmux {
namespace {

// Over all outlines: about a megabyte, and 2,000 sets of shapes for a model with four ports.
constexpr size_t kMostRememberedShapes = 8192;

size_t BytesOf(const std::vector<ModelState>& states) {
  size_t bytes = 0;
  for (const ModelState& state : states) bytes += state.initial.byte_size();
  return bytes;
}

}  // namespace

ModelVersion::ModelVersion(ModelInterface interface, ModelFiles files, Compiler compile,
                           std::shared_ptr<const Executable> compiled, ModelKeeper& keeper)
    : interface_(std::move(interface)),
      files_(std::move(files)),
      compile_(std::move(compile)),
      weight_bytes_(compiled->weight_bytes() + BytesOf(interface_.states)),
      keeper_(keeper),
      compiled_(std::move(compiled)),
      last_used_(SteadyNanoseconds()) {}

ModelCondition ModelVersion::condition() const {
  const std::lock_guard lock(mutex_);
  return {.digest = interface_.digest,
          .suspended = compiled_ == nullptr,
          .pinned = IsPinned(),
          .resident_bytes = compiled_ != nullptr ? weight_bytes_ : 0,
          .file_bytes = files_.size()};
}

ModelVersion::Awake ModelVersion::KeepAwake() {
  const std::lock_guard lock(mutex_);
  return compiled_ != nullptr ? NewHold() : nullptr;
}

ModelVersion::Awake ModelVersion::NewHold() {
  ++holds_;
  last_used_ = SteadyNanoseconds();
  return {compiled_.get(), [this](const Executable*) { --holds_; }};
}

absl::StatusOr<ModelVersion::Awake> ModelVersion::Wake(ModelHistory& history) {
  const std::lock_guard waking(waking_);
  if (Awake awake = KeepAwake()) return awake;
  auto compiled = Recompile();
  keeper_.reaper().TrimSoon();
  if (!compiled.ok()) return WithContext(compiled.status(), "waking the model");
  ++history.wakes;
  ++keeper_.counts().wakes;
  const std::lock_guard lock(mutex_);
  compiled_ = *std::move(compiled);
  keeper_.Review();
  return NewHold();
}

absl::StatusOr<std::shared_ptr<const Executable>> ModelVersion::Recompile() const try {
  NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Executable> compiled, compile_(files_));
  if (!changes_.empty()) NNMUX_RETURN_IF_ERROR(compiled->Manage(changes_).status());
  return compiled;
} catch (const std::bad_alloc&) {
  return OverLimit("out of memory");
}

absl::StatusOr<Properties> ModelVersion::Manage(const Properties& changes, ModelHistory& history) {
  if (changes.empty()) {
    // Looking is no use of the model, and must not put off its suspension.
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Executable> compiled = compiled_;
    lock.unlock();
    return compiled != nullptr ? compiled->Manage(changes) : Properties();
  }
  NNMUX_ASSIGN_OR_RETURN(const Awake awake, Wake(history));
  const std::lock_guard waking(waking_);
  NNMUX_ASSIGN_OR_RETURN(Properties properties, awake->Manage(changes));
  AddChanges(changes_, changes);
  return properties;
}

absl::Status ModelVersion::Suspend(bool only_if_idle) {
  const std::lock_guard lock(mutex_);
  if (compiled_ == nullptr) return absl::OkStatus();
  if (IsPinned()) return absl::FailedPreconditionError("it is pinned");
  if (HasSeat(&Seat::is_realtime))
    return absl::FailedPreconditionError("it has a realtime binding");
  if (holds_ > 0 || (only_if_idle && HasSeat(&Seat::is_busy))) {
    return absl::UnavailableError("it is in use");
  }
  for (Seat* seat : seats_) seat->Replace(nullptr);
  keeper_.reaper().Drop(std::exchange(compiled_, nullptr));
  ++keeper_.counts().suspensions;
  return absl::OkStatus();
}

ModelVersion::Usage ModelVersion::usage(std::chrono::milliseconds default_timeout) const {
  const std::lock_guard lock(mutex_);
  Usage usage{.is_resident = compiled_ != nullptr,
              .is_kept = IsPinned() || HasSeat(&Seat::is_realtime),
              .is_busy = holds_ > 0 || HasSeat(&Seat::is_busy),
              .last_used = last_used_};
  for (const Seat* seat : seats_) usage.last_used = std::max(usage.last_used, seat->last_used());
  if (retentions_.empty()) usage.idle_timeout = default_timeout;
  for (const auto& [name, retention] : retentions_) {
    const std::chrono::milliseconds timeout = retention.idle_timeout.value_or(default_timeout);
    usage.idle_timeout = timeout.count() == 0 ? timeout : std::max(usage.idle_timeout, timeout);
    if (timeout.count() == 0) break;
  }
  return usage;
}

void ModelVersion::SetRetention(const std::string& name, std::optional<Retention> retention) {
  const std::lock_guard lock(mutex_);
  retentions_.erase(name);
  if (retention) retentions_.emplace(name, *retention);
  keeper_.Review();
}

bool ModelVersion::IsPinned() const {
  return std::any_of(retentions_.begin(), retentions_.end(),
                     [](const auto& entry) { return entry.second.pinned; });
}

bool ModelVersion::HasSeat(bool (Seat::*property)() const) const {
  return std::any_of(seats_.begin(), seats_.end(), std::mem_fn(property));
}

void ModelVersion::AddSeat(Seat& seat) {
  const std::lock_guard lock(mutex_);
  seats_.insert(&seat);
}

void ModelVersion::RemoveSeat(Seat& seat) {
  const std::lock_guard lock(mutex_);
  seats_.erase(&seat);
  last_used_ = std::max(last_used_, seat.last_used());
  if (seat.is_realtime()) keeper_.Review();
}

std::shared_ptr<const PlanOutline> ModelVersion::FindOutline(
    const std::vector<Shape>& input_shapes) const {
  const std::lock_guard lock(mutex_);
  const auto found = outlines_.find(input_shapes);
  return found == outlines_.end() ? nullptr : found->second;
}

std::shared_ptr<const PlanOutline> ModelVersion::AddOutline(const std::vector<Shape>& input_shapes,
                                                            const Plan& plan) {
  auto outline = std::make_shared<const PlanOutline>(
      PlanOutline{plan.output_shapes(), plan.arena_bytes(), plan.kept_bytes()});
  const size_t shapes_each = input_shapes.size() + outline->output_shapes.size();
  const std::lock_guard lock(mutex_);
  if (outlines_.size() * shapes_each >= kMostRememberedShapes) outlines_.clear();
  outlines_.emplace(input_shapes, outline);
  return outline;
}

}  // namespace nnmux
