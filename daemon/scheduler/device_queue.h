// The scheduler, for a device that cannot be interrupted, such as an NPU. Pure policy: it has no
// thread, lock or clock, and is told the time, in nanoseconds.
//
// Each core runs one job at a time. A core's queue is the waiting jobs that may run on it, in the
// scheduler's order; a job leaves all its cores' queues when it starts on one. Beyond that order:
//
// - No job starts if, by the measured times, it would make a frame of an open stream end late.
// - A job whose turn it is, but which has to wait for a gap between frames, is overtaken only by
//   jobs that do not put off that gap. If no gap is long enough, it is refused.
// - A model's first run is taken to be endless. If the streams cannot spare a core for that, it
//   gets the longest gap there is, and makes frames late, once, if it is longer.
//
// After any call but Next(), and after setting a ticket's `cancelled`, call Next() until it gives
// no job.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "daemon/scheduler/admission.h"
#include "daemon/scheduler/forecast.h"
#include "daemon/scheduler/measured_time.h"
#include "daemon/scheduler/scheduler.h"

namespace nnmux {

struct DeviceLimits {
  absl::Status Check() const;

  int cores = 1;
  int most_in_flight = kMostDeviceCores;
  // The last cores, and as many of the jobs in flight, are for realtime work only.
  int reserved_cores = 0;
};

// A periodic realtime client. Its owner fills the first group, and leaves all alone from Open() to
// Close().
struct DeviceStream {
  const MeasuredTime* time = nullptr;  // Must have an estimate.
  int64_t period = 0;
  // From a frame's arrival to when it is late, if that is less than the period.
  int64_t deadline = kNever;
  CoreSet cores = kAnyCore;

  // The queue's.
  std::shared_ptr<Reservation> reservation;
  int64_t next_arrival = 0;
  Budget pace{1, 0};
};

// Its owner fills the first group, and leaves all alone from Add() until Finish() or until Next()
// drops it.
struct DeviceJob {
  Ticket ticket;  // But for `work` and `reservation`.
  MeasuredTime* time = nullptr;
  CoreSet cores = kAnyCore;
  // For a frame, which is realtime and runs on the stream's cores. Frames that come much faster
  // than the stream said are ordinary realtime jobs.
  DeviceStream* stream = nullptr;

  // While this is set, it is not started. Its owner may change it, and then calls Next().
  bool is_held = false;

  // The queue's.
  int64_t arrived = 0;
  int64_t began = 0;
  int64_t expected = 0;  // How long it was taken to be when it began.
  int core = -1;         // While it runs.
};

class DeviceQueue {
 public:
  struct Decision {
    // A job to start at once on its `core`, or one that has left the queue for `refusal`.
    DeviceJob* job = nullptr;
    absl::Status refusal;
    // With no job: when to ask again, even if nothing has happened.
    int64_t wake_at = kNever;
  };

  // `limits` must pass its Check().
  explicit DeviceQueue(const DeviceLimits& limits);

  // RESOURCE_EXHAUSTED if the stream does not fit beside the others. Jobs that are running may
  // delay its first frame, and likewise the first after a pause of several periods.
  absl::Status Open(DeviceStream& stream, int64_t now);
  // It must have no job left.
  void Close(DeviceStream& stream);

  // Fails if the job may run on none of the cores.
  absl::Status Add(DeviceJob& job, int64_t now);
  // A job that runs is never dropped, whatever its deadline.
  Decision Next(int64_t now);
  // Takes out a job that has not started.
  void Remove(DeviceJob& job);
  // From now on, no job starts on these cores.
  void Rest(CoreSet cores) { resting_ = cores; }
  // The time of a run that failed is charged, but says nothing about the model. If its core has
  // been put to rest meanwhile, the core was at fault, and only the usual time is charged.
  void Finish(DeviceJob& job, bool succeeded, int64_t now);

 private:
  struct Core {
    DeviceJob* job = nullptr;
    int64_t busy = 0;
  };

  CoreSet CoresOf(Priority priority) const;
  // Those of the job's cores on which the limits let it start now.
  CoreSet FreeCores(const DeviceJob& job) const;
  Forecast EmptyForecast(int64_t now) const;
  // With the frames that the streams have yet to send, and nothing else.
  Forecast IdleForecast(int64_t now) const;
  Forecast CurrentForecast(int64_t now) const;
  int64_t ExpectedDuration(const DeviceJob& job, int64_t now) const;
  // Whether any stream could be late if a frame of another had just started.
  bool StreamsCollide(int64_t now) const;

  // The least used core on which the job harms no frame and no job of `ahead`.
  std::optional<int> ChooseCore(const DeviceJob& job, const Forecast& forecast,
                                std::span<const Priority> ahead, int64_t now) const;
  // `classes` are those that come before it, and then itself.
  Decision NextOfClass(std::span<const Priority> classes, const Forecast& forecast, int64_t now);
  // The scheduler's choice among the waiting jobs that `can_start`, or null.
  DeviceJob* Pick(Priority priority, int64_t now,
                  absl::FunctionRef<bool(const DeviceJob&)> can_start);
  Decision Start(DeviceJob& job, int core, int64_t now);
  Decision Drop(DeviceJob& job, absl::Status reason);
  void StopWaiting(DeviceJob& job);

  const DeviceLimits limits_;
  Scheduler scheduler_;
  Admission admission_;
  std::vector<Core> cores_;
  CoreSet resting_ = 0;
  std::vector<DeviceStream*> streams_;
  std::vector<DeviceJob*> waiting_frames_;
  // The job that each class's turn has fallen to, while it waits for a gap.
  PerPriority<DeviceJob*> chosen_ = {};
  // Background is owed a job ahead of normal work.
  bool backgrounds_turn_ = false;
  int64_t held_until_ = kNever;
};

}  // namespace nnmux
