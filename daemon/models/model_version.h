#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/models/compiled_model.h"
#include "daemon/models/model_files.h"
#include "daemon/models/seat.h"

namespace nnmux {

class ModelKeeper;

// What a name's settings ask for the version that serves it.
struct Retention {
  bool pinned = false;
  std::optional<std::chrono::milliseconds> idle_timeout;  // 0 for never.
};

// What is left of a plan while its model is suspended.
struct PlanOutline {
  std::vector<std::optional<Shape>> output_shapes;
  size_t arena_bytes = 0;
  size_t kept_bytes = 0;
};

// One distinct model: its sealed files, and unless it is suspended, what they compile to.
// Thread-safe.
class ModelVersion {
 public:
  // Keeps the version from being suspended, for a moment. The version must outlive it.
  using Awake = std::shared_ptr<const Executable>;

  using Compiler =
      std::function<absl::StatusOr<std::shared_ptr<const Executable>>(const ModelFiles& files)>;

  struct Usage {
    bool is_resident = false;
    bool is_kept = false;  // It is pinned, or has a realtime binding.
    bool is_busy = false;
    int64_t last_used = 0;
    std::chrono::milliseconds idle_timeout{};
  };

  ModelVersion(ModelInterface interface, ModelFiles files, Compiler compile,
               std::shared_ptr<const Executable> compiled, ModelKeeper& keeper);

  const ModelInterface& interface() const { return interface_; }
  const ModelFiles& files() const { return files_; }
  size_t weight_bytes() const { return weight_bytes_; }
  ModelCondition condition() const;
  // Shared by those who uploaded it.
  const std::shared_ptr<ModelHistory>& upload_history() const { return upload_history_; }

  // Null if it is suspended.
  Awake KeepAwake();
  // Compiles it again if it is suspended, and counts that in `history`. For side threads.
  absl::StatusOr<Awake> Wake(ModelHistory& history);
  // Executable::Manage(). Changes wake it, and outlast suspensions. For side threads.
  absl::StatusOr<Properties> Manage(const Properties& changes, ModelHistory& history);
  // Empties every seat and lets go of the compiled model. A run in progress still ends normally.
  // FAILED_PRECONDITION if it must be kept, and UNAVAILABLE if it is being planned or bound, or
  // with `only_if_idle`, run.
  absl::Status Suspend(bool only_if_idle);
  Usage usage(std::chrono::milliseconds default_timeout) const;
  // Of several names' wishes, the most generous counts. Nothing withdraws one.
  void SetRetention(const std::string& name, std::optional<Retention> retention);

  // The seats that hold its executions, or will when it wakes.
  void AddSeat(Seat& seat);
  void RemoveSeat(Seat& seat);

  // Recent shapes are remembered. Null for others.
  std::shared_ptr<const PlanOutline> FindOutline(const std::vector<Shape>& input_shapes) const;
  std::shared_ptr<const PlanOutline> AddOutline(const std::vector<Shape>& input_shapes,
                                                const Plan& plan);

 private:
  absl::StatusOr<std::shared_ptr<const Executable>> Recompile() const;
  // These need the lock.
  Awake NewHold();
  bool IsPinned() const;
  bool HasSeat(bool (Seat::*property)() const) const;

  const ModelInterface interface_;
  const ModelFiles files_;
  const Compiler compile_;
  const size_t weight_bytes_;
  const std::shared_ptr<ModelHistory> upload_history_ = std::make_shared<ModelHistory>();
  ModelKeeper& keeper_;

  std::mutex waking_;   // Taken before `mutex_`, which is never held for long.
  Properties changes_;  // Under `waking_`.
  mutable std::mutex mutex_;
  std::shared_ptr<const Executable> compiled_;
  std::atomic<int> holds_ = 0;
  int64_t last_used_;  // But for the seats' own times.
  std::set<Seat*> seats_;
  std::map<std::string, Retention> retentions_;
  std::map<std::vector<Shape>, std::shared_ptr<const PlanOutline>> outlines_;
};

}  // namespace nnmux
