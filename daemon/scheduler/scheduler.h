// Who gets a device next. Pure policy: it has no thread, lock or clock, and is told the time.
//
// - Realtime requests go first, earliest deadline first, up to 90% of the device.
// - Normal requests share the device's time equally between tenants, and then between the clients
// of
//   a tenant. Background requests do the same among themselves.
// - Background gets what is left, and a turn of its own for each 5% that normal work has had.
//
// Times are nanoseconds. Device time is summed over cores.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/priority.h"
#include "daemon/scheduler/budget.h"
#include "exec/job.h"

namespace nnmux {

class Account;
class Meter;
class Rehearsal;
struct Ticket;

// A tenant's or a client's standing in the fair shares of one device. Its owner keeps it alive for
// as long as it has tickets in the scheduler, and a client's keeps its tenant's alive.
class TimeAccount : public std::enable_shared_from_this<TimeAccount> {
 public:
  explicit TimeAccount(std::shared_ptr<TimeAccount> tenant = nullptr,
                       std::shared_ptr<Account> tenants_limits = nullptr)
      : limits(std::move(tenants_limits)), tenant_(std::move(tenant)) {}

  // On a tenant's own: what pays for the memory of the work that AddDebt() stands for. May be null.
  const std::shared_ptr<Account> limits;

  // Null for a tenant's own.
  const TimeAccount* tenant() const { return tenant_.get(); }

  // For a client's work outside the device's queue, such as compiling. Its device time then counts
  // double until that is paid off. From any thread.
  void AddDebt(int64_t nanoseconds);

  // The device time it has had. From any thread.
  int64_t busy(Priority priority) const {
    return shares_[priority].busy.load(std::memory_order_relaxed);
  }

 private:
  friend class Scheduler;

  struct Share {
    int64_t virtual_time = 0;
    int64_t leader = 0;  // The largest virtual time at which a member has been picked.
    std::vector<TimeAccount*> active;  // The members that have tickets.
    Ticket* first = nullptr;           // A client's tickets, oldest first.
    Ticket* last = nullptr;
    int started = 0;
    std::atomic<int64_t> busy = 0;
  };

  const std::shared_ptr<TimeAccount> tenant_;
  PerPriority<Share> shares_;
  std::atomic<int64_t> debt_ = 0;
};

// A realtime stream's promised share of a device, from Admission::Admit().
struct Reservation {
  const int64_t period;
  const int64_t cost;  // Device time for one frame.
  // While it lasts, the stream runs even if other realtime work has used up the class's cap.
  Budget budget;
  int64_t last_arrival = 0;
  // What the stream is promised on other devices, for as long.
  std::vector<std::shared_ptr<void>> elsewhere;
};

// One request in the scheduler. Its owner fills the first group, and leaves all alone from Add() to
// Remove(), but for what `cancelled` points to.
struct Ticket {
  TimeAccount* client = nullptr;
  Priority priority = Priority::kNormal;
  // When it is to be stopped, queued or running.
  int64_t deadline = kNever;
  const std::atomic<bool>* cancelled = nullptr;
  Reservation* reservation = nullptr;
  // Set while a periodic stream is being measured.
  Rehearsal* rehearsal = nullptr;
  // For the SliceObserver.
  Meter* meter = nullptr;

  // These add up over Add()s, so the owner clears them. Its device time; and for how long at least
  // one core worked on it, which is the time up to `charged_until` that it did not spend waiting.
  int64_t busy = 0;
  int64_t occupied = 0;
  int64_t charged_until = 0;
  bool started = false;

  // The device's: what the ticket stands for.
  void* work = nullptr;

  // The scheduler's.
  int64_t due = 0;
  bool stopping = false;
  bool in_turn = false;  // Picked during background's own turn.
  Ticket* previous = nullptr;
  Ticket* next = nullptr;
};

class Scheduler {
 public:
  // How unwilling the device is to take a ticket, as device time that its client must be behind by;
  // nothing if it cannot. Of one client's tickets that have not started, the oldest that the device
  // can take is the only one considered. Realtime tickets are ranked by deadline alone.
  using Reluctance = absl::FunctionRef<std::optional<int64_t>(const Ticket&)>;

  struct Choice {
    Ticket* ticket = nullptr;
    // With no ticket: the class has some, but is held back until then.
    int64_t held_until = 0;
  };
  struct Overdue {
    Ticket* ticket = nullptr;
    absl::Status reason;
  };

  explicit Scheduler(int cores);

  void Add(Ticket& ticket, int64_t now);
  void Remove(Ticket& ticket);

  // The ticket that should have a core, within one class, which is then marked as started. A device
  // asks for each class in turn, most urgent first.
  Choice Pick(Priority priority, int64_t now, Reluctance reluctance);
  void Charge(Ticket& ticket, int64_t device_time, int64_t now);

  // A ticket that has been cancelled or is past its deadline, each once and the most urgent class
  // first. It stays until Remove().
  Overdue TakeOverdue(int64_t now);
  // No later than the nearest deadline of the tickets not yet taken; 0 if one came in cancelled.
  int64_t NextDeadline() const { return next_deadline_; }

  // How many started tickets of the same class the ticket's client has, and its tenant.
  static int StartedByClient(const Ticket& ticket) {
    return ticket.client->shares_[ticket.priority].started;
  }
  static int StartedByTenant(const Ticket& ticket) {
    return ticket.client->tenant_->shares_[ticket.priority].started;
  }

 private:
  struct Candidate {
    Ticket* ticket = nullptr;
    int64_t reluctance = 0;
  };

  Choice PickRealtime(int64_t now, Reluctance reluctance);
  static Candidate PickFairly(TimeAccount& group, Priority priority, Reluctance reluctance);
  static Candidate PickOwn(const TimeAccount::Share& share, Reluctance reluctance);
  bool IsBackgroundsTurn(int64_t now);
  template <typename Visit>
  void ForEachTicket(Priority priority, Visit visit);

  const int cores_;
  TimeAccount device_;  // Its members are the tenants.
  Budget realtime_budget_;
  int64_t background_credit_ = 0;
  int64_t background_turn_until_ = 0;
  int64_t next_deadline_ = kNever;
  std::vector<Ticket*> overdue_;
};

}  // namespace nnmux
