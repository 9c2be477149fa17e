#include "client/lib/balancer.h"

#include <optional>
#include <thread>

#include "client/lib/session.h"

namespace nnmux::client {

absl::StatusOr<std::shared_ptr<Control>> Balancer::Current() {
  const std::lock_guard lock(mutex_);
  if (control_ == nullptr) {
    NNMUX_ASSIGN_OR_RETURN(Line line, endpoint_.Dial(Endpoint::Spread::kAllNodes));
    control_ = std::make_shared<Control>(std::move(line));
  }
  return control_;
}

absl::Status Balancer::Call(const std::function<absl::Status(Control&)>& call) {
  std::optional<Clock::time_point> deadline;
  for (Clock::duration pause = {};; pause = std::clamp(2 * pause, kFirstPause, kLongestPause)) {
    const absl::StatusOr<std::shared_ptr<Control>> control = Current();
    absl::Status status = control.ok() ? call(**control) : control.status();
    const bool was_refused = absl::IsUnauthenticated(status);
    if (!was_refused && !IsNodeFault(status)) return status;
    // A draining node keeps its connections but takes no new ones, even behind a proxy. And the
    // credentials' files may have been renewed.
    if (const std::lock_guard lock(mutex_); control.ok() && control_ == *control) control_.reset();
    if (was_refused && deadline) return endpoint_.Explain(status);
    if (!deadline) deadline = Clock::now() + patience_;
    if (Clock::now() + pause >= *deadline) return endpoint_.Explain(status);
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace nnmux::client
