#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "daemon/core/invocation.h"
#include "daemon/core/stream_state.h"
#include "exec/inheriting_mutex.h"

namespace nnmux {

// What a client asks of a stream. Nothing in it has been checked.
struct StreamArguments {
  Priority priority = Priority::kNormal;
  int64_t period_ns = 0;
  bool newest_wins = false;
  size_t queue_limit = 0;  // 0 for a default.
  std::vector<FeedbackArgument> feedback;
};

// Runs of one model, its frames, that go to the device one at a time and in order. Thread-safe.
class Stream {
 public:
  static constexpr char kKind[] = "stream";

  // What a periodic realtime stream has been granted, for frames of one set of shapes.
  struct Grant {
    std::vector<Shape> shapes;
    std::shared_ptr<Reservation> reservation;
    std::shared_ptr<PlannedExecution> execution;  // One arena serves all its frames.
    std::shared_ptr<const Conversions> conversions;
  };

  // The state's memory is added to `charge`.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(Core& core,
                                                        std::shared_ptr<const CompiledModel> model,
                                                        const StreamArguments& arguments,
                                                        Charge charge);

  const std::shared_ptr<const CompiledModel>& model() const { return model_; }
  const StreamState& state() const { return state_; }
  Priority priority() const { return priority_; }
  int64_t period_ns() const { return period_ns_; }
  bool newest_wins() const { return newest_wins_; }
  bool needs_grant() const { return priority_ == Priority::kRealtime && period_ns_ > 0; }

  // Calls `obtain`, which may take long, unless an earlier call has succeeded.
  absl::StatusOr<const Grant*> GrantOnce(const std::function<absl::StatusOr<Grant>()>& obtain);

  // Starts the frame, queues it or ends it. None of these four blocks or allocates.
  void Submit(Invocation& frame);
  // For the frame that was started. Returns the next, which the caller must start, or null.
  Invocation* Finish(bool keep_state);
  // Ends the queued frames that are cancelled or past their deadlines, and returns the next
  // deadline. The caller must hold a reference to the stream.
  int64_t EndOverdueFrames();
  void ResetState();

  // What a frame ends with when a newer one takes its place.
  static const absl::Status& Dropped();

  void Count(const RunRecord& record);
  uint64_t frames() const { return frames_; }
  uint64_t dropped() const { return dropped_; }
  uint64_t missed() const { return missed_; }
  int64_t reserved_ns() const { return reserved_ns_; }

 private:
  Stream(Core& core, std::shared_ptr<const CompiledModel> model, const StreamArguments& arguments,
         StreamState state);

  // Whether the frames before it can outlast its deadline.
  bool MayExpireInQueue(const Invocation& frame) const;

  Core& core_;
  const std::shared_ptr<const CompiledModel> model_;
  const Priority priority_;
  const int64_t period_ns_;
  const bool newest_wins_;
  const size_t queue_limit_;
  const absl::Status full_;

  std::atomic<uint64_t> frames_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<uint64_t> missed_ = 0;
  std::atomic<int64_t> reserved_ns_ = 0;

  std::mutex grant_mutex_;
  std::optional<Grant> grant_;

  InheritingMutex mutex_;
  StreamState state_;
  Invocation* current_ = nullptr;  // With the device, where it may still be queued.
  std::vector<Invocation*> queue_;
};

}  // namespace nnmux
