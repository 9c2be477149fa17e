#include "daemon/scheduler/scheduler.h"

#include <algorithm>

#include "daemon/scheduler/admission.h"

namespace nnmux {
namespace {

constexpr int64_t kMillisecond = 1'000'000;

// Realtime work may fill a device for 100 ms, three frames of a camera, before the cap holds it
// back.
constexpr int64_t kRealtimeBurstPerCore = 10 * kMillisecond;
// Ranks a realtime request that has neither a deadline nor a period.
constexpr int64_t kDefaultRealtimeDeadline = 100 * kMillisecond;

// How far a client can fall behind by being idle, and so how long it can then have a device to
// itself. It covers the pauses between blocking calls, and is above any device's reluctance.
constexpr int64_t kLongestLag = 40 * kMillisecond;
// Debt beyond this is forgiven, so that one large load does not halve a client's share for minutes.
constexpr int64_t kLargestDebt = 10'000 * kMillisecond;

// Background is owed one part in this many of normal's time, which makes 5% of the two together.
constexpr int64_t kNormalPerBackground = 19;
// Long enough to repay waking the background threads and warming their caches.
constexpr int64_t kBackgroundTurn = 2 * kMillisecond;

bool IsCancelled(const Ticket& ticket) { return ticket.cancelled != nullptr && *ticket.cancelled; }

}  // namespace

void TimeAccount::AddDebt(int64_t nanoseconds) {
  debt_ += std::min(nanoseconds, kLargestDebt - debt_.load());
}

Scheduler::Scheduler(int cores)
    : cores_(cores), realtime_budget_(kRealtimeCap * cores, kRealtimeBurstPerCore * cores) {}

void Scheduler::Add(Ticket& ticket, int64_t now) {
  const Priority priority = ticket.priority;
  TimeAccount::Share& client = ticket.client->shares_[priority];
  if (client.first == nullptr) {
    TimeAccount* tenant = ticket.client->tenant_.get();
    std::vector<TimeAccount*>& clients = tenant->shares_[priority].active;
    if (clients.empty()) device_.shares_[priority].active.push_back(tenant);
    clients.push_back(ticket.client);
  }
  ticket.previous = std::exchange(client.last, &ticket);
  ticket.next = nullptr;
  (ticket.previous != nullptr ? ticket.previous->next : client.first) = &ticket;

  ticket.started = ticket.stopping = ticket.in_turn = false;
  ticket.due = ticket.deadline;
  if (ticket.reservation != nullptr) {
    ticket.reservation->last_arrival = now;
    ticket.due = std::min(ticket.due, now + ticket.reservation->period);
  }
  if (ticket.due == kNever) ticket.due = now + kDefaultRealtimeDeadline;
  next_deadline_ = std::min(next_deadline_, IsCancelled(ticket) ? 0 : ticket.deadline);
}

void Scheduler::Remove(Ticket& ticket) {
  const Priority priority = ticket.priority;
  TimeAccount::Share& client = ticket.client->shares_[priority];
  TimeAccount* tenant = ticket.client->tenant_.get();
  (ticket.previous != nullptr ? ticket.previous->next : client.first) = ticket.next;
  (ticket.next != nullptr ? ticket.next->previous : client.last) = ticket.previous;
  if (ticket.started) {
    --client.started;
    --tenant->shares_[priority].started;
  }
  if (!overdue_.empty()) std::erase(overdue_, &ticket);
  if (client.first != nullptr) return;
  std::vector<TimeAccount*>& clients = tenant->shares_[priority].active;
  std::erase(clients, ticket.client);
  if (clients.empty()) std::erase(device_.shares_[priority].active, tenant);
}

Scheduler::Choice Scheduler::Pick(Priority priority, int64_t now, Reluctance reluctance) {
  if (device_.shares_[priority].active.empty()) return {};
  if (priority == Priority::kNormal && IsBackgroundsTurn(now))
    return {.held_until = background_turn_until_};
  const auto unless_overdue = [&](const Ticket& ticket) {
    const bool overdue = !ticket.started && (ticket.deadline <= now || IsCancelled(ticket));
    return overdue ? std::nullopt : reluctance(ticket);
  };
  const Choice choice = priority == Priority::kRealtime
                            ? PickRealtime(now, unless_overdue)
                            : Choice{PickFairly(device_, priority, unless_overdue).ticket};
  if (choice.ticket == nullptr) return choice;

  Ticket& ticket = *choice.ticket;
  TimeAccount::Share& client = ticket.client->shares_[priority];
  TimeAccount::Share& tenant = ticket.client->tenant_->shares_[priority];
  TimeAccount::Share& device = device_.shares_[priority];
  tenant.leader = std::max(tenant.leader, client.virtual_time);
  device.leader = std::max(device.leader, tenant.virtual_time);
  if (!std::exchange(ticket.started, true)) {
    ++client.started;
    ++tenant.started;
  }
  ticket.in_turn = now < background_turn_until_;
  return choice;
}

Scheduler::Choice Scheduler::PickRealtime(int64_t now, Reluctance reluctance) {
  const int64_t uncapped_at = realtime_budget_.AvailableAt(now);
  Choice choice;
  ForEachTicket(Priority::kRealtime, [&](Ticket& ticket) {
    if (choice.ticket != nullptr && choice.ticket->due <= ticket.due) return;
    const bool promised =
        ticket.reservation != nullptr && ticket.reservation->budget.AvailableAt(now) == now;
    if (uncapped_at > now && !promised) {
      choice.held_until = uncapped_at;
    } else if (reluctance(ticket)) {
      choice.ticket = &ticket;
    }
  });
  if (choice.ticket != nullptr) choice.held_until = 0;
  return choice;
}

Scheduler::Candidate Scheduler::PickFairly(TimeAccount& group, Priority priority,
                                           Reluctance reluctance) {
  const TimeAccount::Share& members = group.shares_[priority];
  if (members.first != nullptr) return PickOwn(members, reluctance);
  Candidate best;
  int64_t best_rank = 0;
  for (TimeAccount* member : members.active) {
    int64_t& virtual_time = member->shares_[priority].virtual_time;
    virtual_time = std::max(virtual_time, members.leader - kLongestLag);
    const Candidate candidate = PickFairly(*member, priority, reluctance);
    const int64_t rank = virtual_time + candidate.reluctance;
    if (candidate.ticket != nullptr && (best.ticket == nullptr || rank < best_rank)) {
      best = candidate;
      best_rank = rank;
    }
  }
  return best;
}

Scheduler::Candidate Scheduler::PickOwn(const TimeAccount::Share& share, Reluctance reluctance) {
  Candidate best;
  for (Ticket* ticket = share.first; ticket != nullptr; ticket = ticket->next) {
    const std::optional<int64_t> handicap = reluctance(*ticket);
    if (!handicap) continue;
    if (best.ticket == nullptr || *handicap < best.reluctance) best = {ticket, *handicap};
    if (!ticket->started) break;
  }
  return best;
}

bool Scheduler::IsBackgroundsTurn(int64_t now) {
  if (device_.shares_[Priority::kBackground].active.empty()) return false;
  // The turn is paid for even if it goes unused, as when other processes take the cores.
  if (background_credit_ >= kBackgroundTurn * cores_) {
    background_credit_ -= kBackgroundTurn * cores_;
    background_turn_until_ = now + kBackgroundTurn;
  }
  return now < background_turn_until_;
}

void Scheduler::Charge(Ticket& ticket, int64_t device_time, int64_t now) {
  TimeAccount& client = *ticket.client;
  const int64_t repaid = std::clamp<int64_t>(client.debt_, 0, device_time);
  if (repaid > 0) client.debt_ -= repaid;
  for (TimeAccount* account : {&client, client.tenant_.get()}) {
    TimeAccount::Share& share = account->shares_[ticket.priority];
    share.virtual_time += device_time + repaid;
    share.busy.store(share.busy.load(std::memory_order_relaxed) + device_time,
                     std::memory_order_relaxed);
  }
  ticket.busy += device_time;
  // Cores report when they stop, so a long report can reach back past a shorter one.
  ticket.occupied =
      std::max(ticket.occupied + std::min(device_time, now - ticket.charged_until), device_time);
  ticket.charged_until = now;

  switch (ticket.priority) {
    case Priority::kRealtime:
      realtime_budget_.Spend(device_time, now);
      // It has interrupted background's turn, which goes on afterwards.
      if (now - device_time < background_turn_until_)
        background_turn_until_ += device_time / cores_;
      if (ticket.reservation != nullptr) ticket.reservation->budget.Spend(device_time, now);
      break;
    case Priority::kNormal:
      if (!device_.shares_[Priority::kBackground].active.empty())
        background_credit_ += device_time / kNormalPerBackground;
      break;
    case Priority::kBackground:
      if (ticket.in_turn) {
        // Work that cannot be interrupted overruns the turn, and puts off the next one.
        background_credit_ -= std::clamp<int64_t>(now - background_turn_until_, 0, device_time);
      } else if (background_credit_ > 0) {
        background_credit_ -= std::min(device_time, background_credit_);
      }
      break;
  }
}

Scheduler::Overdue Scheduler::TakeOverdue(int64_t now) {
  if (overdue_.empty()) {
    next_deadline_ = kNever;
    for (const Priority priority : kPriorities) {
      ForEachTicket(priority, [&](Ticket& ticket) {
        if (ticket.stopping) return;
        ticket.stopping = ticket.deadline <= now || IsCancelled(ticket);
        if (ticket.stopping) overdue_.push_back(&ticket);
        if (!ticket.stopping) next_deadline_ = std::min(next_deadline_, ticket.deadline);
      });
    }
    if (overdue_.empty()) return {};
    std::reverse(overdue_.begin(), overdue_.end());
  }
  Ticket* ticket = overdue_.back();
  overdue_.pop_back();
  // Copying a status allocates nothing, which matters to a stream that drops a frame for each it
  // runs.
  static const absl::Status kCancelled = absl::CancelledError("the request was cancelled");
  static const absl::Status kRunning =
      absl::DeadlineExceededError("the deadline passed while the request was running");
  static const absl::Status kQueued =
      absl::DeadlineExceededError("the deadline passed while the request was queued");
  if (IsCancelled(*ticket)) return {ticket, kCancelled};
  return {ticket, ticket->started || ticket->busy > 0 ? kRunning : kQueued};
}

template <typename Visit>
void Scheduler::ForEachTicket(Priority priority, Visit visit) {
  for (TimeAccount* tenant : device_.shares_[priority].active) {
    for (TimeAccount* client : tenant->shares_[priority].active) {
      for (Ticket* ticket = client->shares_[priority].first; ticket != nullptr;
           ticket = ticket->next)
        visit(*ticket);
    }
  }
}

}  // namespace nnmux
