#pragma once

#include <memory>
#include <thread>

#include "client/lib/bound_model.h"
#include "client/lib/inline_regions.h"

namespace nnmux::client {

// A binding to a remote daemon. Its buffers are this process's alone, and each run is an inline
// call. A submitted run has a thread until it is collected.
class InlineBinding final : public BoundModel {
 public:
  static absl::StatusOr<std::unique_ptr<BoundModel>> Create(BindingSpec spec);
  ~InlineBinding() override;

  absl::Status Run(const RunSpec& run) override;
  absl::Status Submit(const RunSpec& run) override;
  std::optional<absl::Status> Wait(int timeout_ms) override;
  absl::Status Cancel() override;
  absl::Status Reset() override;
  absl::StatusOr<int> PolledFd() override { return finished_.get(); }

 private:
  // A run, and what it must wait for.
  struct Itinerary {
    std::shared_ptr<Flight> flight;
    UniqueFd fence;
    std::shared_ptr<Flight> predecessor;
    absl::StatusOr<std::vector<std::shared_ptr<Flight>>> earlier_frames;
    Clock::time_point submitted = Clock::now();
  };

  InlineBinding(BindingSpec spec, InlineRegions regions, Planned plan, UniqueFd finished);

  absl::StatusOr<Itinerary> Prepare(const RunSpec& run);
  // Runs it to its end, on whichever thread.
  void Fly(const Itinerary& itinerary) noexcept;
  absl::Status Attempt(const Itinerary& itinerary);
  absl::Status Record(const Answer& answer, Clock::time_point submitted);

  const BindingSpec spec_;
  InlineRegions regions_;
  const UniqueFd finished_;  // An eventfd.
  std::thread thread_;
  std::shared_ptr<Flight> latest_;  // Under `mutex_`; only the binding's owner changes it.
};

}  // namespace nnmux::client
