#include "daemon/scheduler/device_queue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

namespace nnmux {
namespace {

using enum Priority;

// Frames are planned to end one part in this many of their time early, since they do not arrive on
// the dot.
constexpr int64_t kMargin = 16;
// A stream that has skipped this many frames has paused, and cores no longer wait for it.
constexpr int64_t kSilentPeriods = 3;
// A stream keeps to its rate if it sends at most this much more, apart from short bursts.
constexpr double kFastestPace = 1.25;
constexpr int64_t kBurstFrames = 3;

int64_t PausesAt(const DeviceStream& stream) {
  return stream.next_arrival + kSilentPeriods * stream.period;
}

Forecast::Frames FramesOf(const DeviceStream& stream, int64_t arrival, int64_t period) {
  const int64_t allowed = std::min(stream.period, stream.deadline);
  return {arrival, period, stream.time->estimate().value_or(0), allowed - allowed / kMargin,
          stream.cores};
}

bool IsFrame(const DeviceJob& job) { return job.ticket.reservation != nullptr; }

DeviceJob& JobOf(const Ticket& ticket) { return *static_cast<DeviceJob*>(ticket.work); }

}  // namespace

absl::Status DeviceLimits::Check() const {
  if (cores < 1 || cores > kMostDeviceCores) {
    return Invalid("the device has ", cores, " cores, expected 1 to ", kMostDeviceCores);
  }
  if (most_in_flight < 1) {
    return Invalid("the cap on jobs in flight is ", most_in_flight, ", expected at least 1");
  }
  const int most_reserved = std::min(cores, most_in_flight) - 1;
  if (reserved_cores < 0 || reserved_cores > most_reserved) {
    return Invalid(reserved_cores, " cores are reserved, expected 0 to ", most_reserved);
  }
  return absl::OkStatus();
}

DeviceQueue::DeviceQueue(const DeviceLimits& limits)
    : limits_(limits),
      scheduler_(std::min(limits.cores, limits.most_in_flight)),
      admission_(std::min(limits.cores, limits.most_in_flight)),
      cores_(limits.cores) {}

absl::Status DeviceQueue::Open(DeviceStream& stream, int64_t now) {
  const std::optional<int64_t> duration = stream.time->estimate();
  if (!duration) return absl::FailedPreconditionError("the stream's model has not been timed yet");
  if ((stream.cores & CoresOf(kRealtime)) == 0) {
    return Invalid("the stream is tied to none of the device's ", limits_.cores, " cores");
  }
  if (stream.period > Forecast::kEndless) {
    return Invalid("the period is ", Milliseconds(stream.period), " ms, expected an hour at most");
  }
  if (stream.deadline < *duration) {
    return OverLimit("the stream does not fit: a frame takes ", Milliseconds(*duration),
                     " ms, and its deadline is ", Milliseconds(stream.deadline), " ms");
  }
  NNMUX_ASSIGN_OR_RETURN(stream.reservation, admission_.Admit(stream.period, *duration, *duration));
  stream.next_arrival = now;
  stream.pace = Budget(kFastestPace, kBurstFrames * stream.period);
  streams_.push_back(&stream);
  if (!StreamsCollide(now)) return absl::OkStatus();
  Close(stream);
  return OverLimit(
      "the stream does not fit: the device cannot interrupt a frame, so with frames of ",
      Milliseconds(*duration), " ms it or another stream could be late");
}

void DeviceQueue::Close(DeviceStream& stream) {
  std::erase(streams_, &stream);
  stream.reservation = nullptr;
}

bool DeviceQueue::StreamsCollide(int64_t now) const {
  if (streams_.size() == 1) return false;
  return std::any_of(streams_.begin(), streams_.end(), [&](const DeviceStream* first) {
    Forecast forecast = EmptyForecast(now);
    for (const DeviceStream* stream : streams_) {
      forecast.Expect(FramesOf(*stream, stream == first ? now : now + 1, stream->period));
    }
    return !forecast.IsPunctual();
  });
}

absl::Status DeviceQueue::Add(DeviceJob& job, int64_t now) {
  Ticket& ticket = job.ticket;
  if (job.stream != nullptr) {
    ticket.priority = kRealtime;
    job.cores = job.stream->cores;
  }
  job.cores &= CoresOf(ticket.priority);
  if (job.cores == 0) {
    return Invalid("the job is tied to none of the ", std::popcount(CoresOf(ticket.priority)),
                   " cores that run ", Name(ticket.priority), " work");
  }
  ticket.work = &job;
  ticket.reservation = nullptr;
  job.arrived = now;
  job.core = -1;
  if (DeviceStream* stream = job.stream;
      stream != nullptr && stream->pace.AvailableAt(now) == now) {
    stream->pace.Spend(stream->period, now);
    stream->next_arrival = now + stream->period;
    ticket.reservation = stream->reservation.get();
    waiting_frames_.push_back(&job);
  }
  scheduler_.Add(ticket, now);
  // The forecast ranks frames by the stream's deadline too.
  if (IsFrame(job) && job.stream->deadline < job.stream->period) {
    ticket.due = std::min(ticket.due, now + job.stream->deadline);
  }
  return absl::OkStatus();
}

DeviceQueue::Decision DeviceQueue::Next(int64_t now) {
  for (auto overdue = scheduler_.TakeOverdue(now); overdue.ticket != nullptr;
       overdue = scheduler_.TakeOverdue(now)) {
    DeviceJob& job = JobOf(*overdue.ticket);
    if (job.core >= 0) continue;
    // The scheduler takes a chosen job to be running.
    if (job.ticket.started && absl::IsDeadlineExceeded(overdue.reason)) {
      overdue.reason = absl::DeadlineExceededError(
          "the deadline passed while the request waited for a gap between realtime frames");
    }
    return Drop(job, std::move(overdue.reason));
  }

  held_until_ = kNever;
  const Forecast forecast = CurrentForecast(now);
  if (forecast.FreeCores() == 0) return {.wake_at = scheduler_.NextDeadline()};
  const std::array classes =
      backgrounds_turn_ ? std::array{kRealtime, kBackground, kNormal} : kPriorities;
  for (size_t count = 1; count <= classes.size(); ++count) {
    Decision decision = NextOfClass(std::span(classes).first(count), forecast, now);
    if (decision.job != nullptr) return decision;
  }

  int64_t wake_at = std::min(scheduler_.NextDeadline(), held_until_);
  if (chosen_ != PerPriority<DeviceJob*>{} || !waiting_frames_.empty()) {
    for (const DeviceStream* stream : streams_) {
      if (PausesAt(*stream) > now) wake_at = std::min(wake_at, PausesAt(*stream));
    }
  }
  return {.wake_at = wake_at};
}

DeviceQueue::Decision DeviceQueue::NextOfClass(std::span<const Priority> classes,
                                               const Forecast& forecast, int64_t now) {
  const Priority priority = classes.back();
  if (priority == kRealtime) {
    const auto core_for = [&](const DeviceJob& job) {
      return IsFrame(job) ? forecast.CoreFor(FramesOf(*job.stream, job.arrived, 0)) : std::nullopt;
    };
    DeviceJob* frame =
        Pick(priority, now, [&](const DeviceJob& job) { return core_for(job).has_value(); });
    if (frame != nullptr) return Start(*frame, core_for(*frame).value(), now);
  }

  DeviceJob*& chosen = chosen_[priority];
  if (chosen == nullptr || chosen->is_held) {
    chosen = Pick(priority, now,
                  [&](const DeviceJob& job) { return !IsFrame(job) && FreeCores(job) != 0; });
  }
  if (chosen == nullptr) {
    if (priority == kBackground) backgrounds_turn_ = false;
    return {};
  }
  if (const auto core = ChooseCore(*chosen, forecast, classes.first(classes.size() - 1), now)) {
    return Start(*chosen, *core, now);
  }
  const Forecast idle = IdleForecast(now);
  const std::optional<int64_t> duration = chosen->time->estimate();
  if (duration && idle.EarliestStart(chosen->cores, *duration) == kNever) {
    return Drop(
        *chosen,
        OverLimit("the model takes up to ", Milliseconds(*duration),
                  " ms on a device that cannot interrupt it, and realtime streams leave gaps of ",
                  Milliseconds(idle.LongestFit(chosen->cores)), " ms at most"));
  }

  DeviceJob* filler = Pick(priority, now, [&](const DeviceJob& job) {
    return &job != chosen && !IsFrame(job) && ChooseCore(job, forecast, classes, now);
  });
  if (filler == nullptr) return {};
  return Start(*filler, ChooseCore(*filler, forecast, classes, now).value(), now);
}

DeviceJob* DeviceQueue::Pick(Priority priority, int64_t now,
                             absl::FunctionRef<bool(const DeviceJob&)> can_start) {
  const Scheduler::Choice choice = scheduler_.Pick(priority, now, [&](const Ticket& ticket) {
    const DeviceJob& job = JobOf(ticket);
    return job.core < 0 && !job.is_held && can_start(job) ? std::optional<int64_t>(0)
                                                          : std::nullopt;
  });
  if (choice.held_until != 0) {
    held_until_ = std::min(held_until_, choice.held_until);
    // The scheduler's turn is a moment, whereas a job may have to wait for its gap.
    if (priority == kNormal) backgrounds_turn_ = true;
  }
  return choice.ticket != nullptr ? &JobOf(*choice.ticket) : nullptr;
}

std::optional<int> DeviceQueue::ChooseCore(const DeviceJob& job, const Forecast& forecast,
                                           std::span<const Priority> ahead, int64_t now) const {
  const CoreSet free = FreeCores(job);
  if (free == 0) return std::nullopt;
  const int64_t duration = ExpectedDuration(job, now);
  const auto puts_off = [&](int core, const DeviceJob* other) {
    if (other == nullptr) return false;
    Forecast with_job = forecast;
    with_job.Occupy(core, duration);
    const int64_t needed = ExpectedDuration(*other, now);
    return with_job.EarliestStart(other->cores, needed) >
           forecast.EarliestStart(other->cores, needed);
  };
  // Realtime work takes a reserved core first, which leaves the others to the rest.
  const auto rank = [&](int core) {
    return std::pair((OnlyCore(core) & CoresOf(kNormal)) != 0, cores_[core].busy);
  };
  std::optional<int> best;
  for (int core = 0; core < limits_.cores; ++core) {
    if ((free & OnlyCore(core)) == 0 || (best && rank(*best) <= rank(core))) continue;
    if (forecast.Fits(core, duration) &&
        std::none_of(ahead.begin(), ahead.end(),
                     [&](Priority priority) { return puts_off(core, chosen_[priority]); })) {
      best = core;
    }
  }
  return best;
}

DeviceQueue::Decision DeviceQueue::Start(DeviceJob& job, int core, int64_t now) {
  const Priority priority = job.ticket.priority;
  if (priority == kBackground && backgrounds_turn_) {
    job.ticket.in_turn = true;  // However long it has waited, so that the turn is paid for.
    backgrounds_turn_ = chosen_[priority] != &job;
  }
  StopWaiting(job);
  job.expected = ExpectedDuration(job, now);
  job.began = now;
  job.core = core;
  cores_[core].job = &job;
  return {&job};
}

DeviceQueue::Decision DeviceQueue::Drop(DeviceJob& job, absl::Status reason) {
  Remove(job);
  return {&job, std::move(reason)};
}

void DeviceQueue::Remove(DeviceJob& job) {
  StopWaiting(job);
  scheduler_.Remove(job.ticket);
}

void DeviceQueue::StopWaiting(DeviceJob& job) {
  if (chosen_[job.ticket.priority] == &job) chosen_[job.ticket.priority] = nullptr;
  std::erase(waiting_frames_, &job);
}

void DeviceQueue::Finish(DeviceJob& job, bool succeeded, int64_t now) {
  const int64_t duration = now - job.began;
  if (succeeded) job.time->Record(duration);
  // A job that hung must not use up the cap that all realtime work shares.
  const bool is_excused =
      !succeeded && (job.ticket.priority == kRealtime || (resting_ & OnlyCore(job.core)) != 0);
  scheduler_.Charge(job.ticket, is_excused ? std::min(duration, job.expected) : duration, now);
  scheduler_.Remove(job.ticket);
  Core& core = cores_[std::exchange(job.core, -1)];
  core = {nullptr, core.busy + duration};
}

CoreSet DeviceQueue::CoresOf(Priority priority) const {
  const int count = limits_.cores - (priority == kRealtime ? 0 : limits_.reserved_cores);
  return kAnyCore >> (kMostDeviceCores - count);
}

CoreSet DeviceQueue::FreeCores(const DeviceJob& job) const {
  CoreSet free = job.cores & ~resting_;
  int others_in_flight = 0;
  for (int core = 0; core < limits_.cores; ++core) {
    const DeviceJob* running = cores_[core].job;
    if (running == nullptr) continue;
    free &= ~OnlyCore(core);
    if (running->ticket.priority != kRealtime) ++others_in_flight;
  }
  const bool capped = others_in_flight >= limits_.most_in_flight - limits_.reserved_cores;
  return capped && job.ticket.priority != kRealtime ? 0 : free;
}

// A core that rests is one with an endless job, which does not count against the cap.
Forecast DeviceQueue::EmptyForecast(int64_t now) const {
  Forecast forecast(limits_.cores, limits_.most_in_flight + std::popcount(resting_), now);
  for (int core = 0; core < limits_.cores; ++core) {
    if ((resting_ & OnlyCore(core)) != 0) forecast.Occupy(core, Forecast::kEndless);
  }
  return forecast;
}

Forecast DeviceQueue::IdleForecast(int64_t now) const {
  Forecast forecast = EmptyForecast(now);
  for (const DeviceStream* stream : streams_) {
    if (now >= PausesAt(*stream)) continue;
    forecast.Expect(FramesOf(*stream, std::max(stream->next_arrival, now), stream->period));
  }
  return forecast;
}

Forecast DeviceQueue::CurrentForecast(int64_t now) const {
  Forecast forecast = IdleForecast(now);
  for (const DeviceJob* frame : waiting_frames_) {
    forecast.Expect(FramesOf(*frame->stream, frame->arrived, 0));
  }
  for (int core = 0; core < limits_.cores; ++core) {
    const DeviceJob* job = cores_[core].job;
    if (job == nullptr) continue;
    // A job that is over its time is taken to need as much again, so a core that hangs soon drops
    // out of all plans.
    const int64_t left = std::abs(job->began + job->expected - now);
    forecast.Occupy(core, std::clamp<int64_t>(left, 1, Forecast::kEndless));
  }
  return forecast;
}

int64_t DeviceQueue::ExpectedDuration(const DeviceJob& job, int64_t now) const {
  const std::optional<int64_t> estimate = job.time->estimate();
  return estimate ? *estimate : IdleForecast(now).LongestFit(job.cores);
}

}  // namespace nnmux
