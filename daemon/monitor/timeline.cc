#include "daemon/monitor/timeline.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "daemon/monitor/trace_file.h"

namespace nnmux {
namespace {

// Enough to name the culprits, without a list of every client on each wait of a crowded daemon.
constexpr size_t kMostHoldersNamed = 4;
constexpr size_t kMostWorstDelays = 8;
// The holder that stands for all that the viewer may not see.
constexpr int kOther = 0;

using Kind = TraceEvent::Kind;

// A client with one of its models.
struct Holder {
  std::string client;
  std::string model;
  std::string tenant;
};

struct TracedRequest {
  int number = 0;  // The daemon's own would tell how many requests others have made.
  const TraceEvent* event = nullptr;
  std::vector<Interval> runs;
};

struct Delay {
  auto rank() const { return std::tuple(request->event->missed, wait_ns); }

  const TracedRequest* request = nullptr;
  int64_t wait_ns = 0;
};

Interval TimeOf(const TraceEvent& event) { return {event.begin, event.end}; }

std::string ClientName(const Source& source) {
  if (source.client == 0) return Cat(source.tenant, " (no session)");
  return Cat(source.process.empty() ? "client" : source.process, " #", source.client);
}

int64_t Sum(const std::vector<Interval>& intervals) {
  int64_t sum = 0;
  for (const Interval& interval : intervals) sum += interval.length();
  return sum;
}

// What follows the last run of a request that succeeded is its completion, which nobody delays.
std::vector<Interval> WaitsOf(const TracedRequest& request) {
  const TraceEvent& event = *request.event;
  Interval time = TimeOf(event);
  if (event.kind == Kind::kEnded && event.outcome == Outcome::kOk && !request.runs.empty()) {
    time.end = request.runs.back().end;
  }
  return Gaps(time, request.runs);
}

double ShareOf(const Blame& blame, const Blame::Share& share) {
  return std::round(1e3 * static_cast<double>(share.device_ns) /
                    static_cast<double>(blame.device_ns)) /
         1e3;
}

// Leaves the events in order of their beginnings, cut to the window and counted from its start.
void Normalize(Recording& recording) {
  const Interval window = recording.window;
  std::vector<TraceEvent>& events = recording.events;
  std::erase_if(events, [&](const TraceEvent& event) {
    return event.end < window.begin || event.begin > window.end;
  });
  for (TraceEvent& event : events) {
    if (event.kind == Kind::kEnded && event.end > window.end) {
      event.kind = Kind::kUnfinished;
      event.missed = false;
    }
    for (int64_t* time : {&event.begin, &event.end}) {
      *time = std::clamp(*time, window.begin, window.end) - window.begin;
      *time -= *time % TraceFile::kResolution;
    }
  }
  std::stable_sort(events.begin(), events.end(),
                   [](const TraceEvent& a, const TraceEvent& b) { return a.begin < b.begin; });
}

class TimelineWriter {
 public:
  TimelineWriter(const Recording& recording, const std::optional<std::string>& tenant)
      : recording_(recording), tenant_(tenant) {}

  std::string Write() &&;

 private:
  bool Sees(const TraceEvent& event) const { return !tenant_ || *tenant_ == event.source->tenant; }
  int HolderOf(const TraceEvent& event);
  TracedRequest& RequestOf(const TraceEvent& event);

  void WriteDevices();
  void WriteSlice(const TraceEvent& slice);
  void WriteRequest(const TracedRequest& request);
  TraceFile::Track FreeLane(const TraceEvent& request);
  std::string WaitName(const Blame& blame, Interval wait) const;
  Json Describe(const TracedRequest& request);
  Json Describe(const Blame& blame) const;
  Json WorstDelays();

  const Recording& recording_;
  const std::optional<std::string>& tenant_;
  TraceFile file_;
  std::vector<Holder> holders_ = {{"other"}};
  std::map<std::tuple<std::string, uint64_t, std::string>, int> holder_numbers_;
  std::map<uint64_t, TracedRequest> requests_;
  std::map<std::string, Occupancy> devices_;
  std::map<std::string, std::vector<int64_t>> lane_ends_;  // By client.
  std::map<int, Delay> worst_;                             // By holder.
};

std::string TimelineWriter::Write() && {
  for (const TraceEvent& event : recording_.events) {
    if (event.kind != Kind::kSlice) continue;
    devices_[event.source->device].Add(TimeOf(event), HolderOf(event));
  }
  for (const TraceEvent& event : recording_.events) {
    if (!Sees(event)) continue;
    TracedRequest& request = RequestOf(event);
    if (event.kind == Kind::kSlice) {
      Unite(request.runs, TimeOf(event));
    } else if (request.event == nullptr || event.kind == Kind::kEnded) {
      request.event = &event;
    }
  }

  WriteDevices();
  int requests = 0;
  int misses = 0;
  for (const TraceEvent& event : recording_.events) {
    if (!Sees(event) || RequestOf(event).event != &event) continue;
    WriteRequest(RequestOf(event));
    ++requests;
    misses += event.missed ? 1 : 0;
  }
  const Json summary = {{"start_ns", recording_.window.begin},
                        {"duration_us", Microseconds(recording_.window.length())},
                        {"overflowed", recording_.overflowed},
                        {"requests", requests},
                        {"misses", misses},
                        {"worst", WorstDelays()}};
  return std::move(file_).Finish(summary);
}

int TimelineWriter::HolderOf(const TraceEvent& event) {
  if (!Sees(event)) return kOther;
  const Source& source = *event.source;
  const auto [found, is_new] =
      holder_numbers_.try_emplace({source.tenant, source.client, source.model_id}, holders_.size());
  if (is_new) holders_.push_back({ClientName(source), source.model, source.tenant});
  return found->second;
}

TracedRequest& TimelineWriter::RequestOf(const TraceEvent& event) {
  TracedRequest& request = requests_[event.request];
  if (request.number == 0) request.number = static_cast<int>(requests_.size());
  return request;
}

// A core reports every millisecond, and the reports of one stretch of work are joined again.
void TimelineWriter::WriteDevices() {
  std::map<std::tuple<std::string, Priority, int>, std::vector<TraceEvent>> cores;
  std::map<std::string, std::vector<Interval>> hidden;
  for (const TraceEvent& slice : recording_.events) {
    if (slice.kind != Kind::kSlice || slice.begin == slice.end) continue;
    if (!Sees(slice)) {
      Unite(hidden[slice.source->device], TimeOf(slice));
      continue;
    }
    std::vector<TraceEvent>& core = cores[{slice.source->device, slice.priority, slice.core}];
    if (!core.empty() && core.back().request == slice.request && core.back().end == slice.begin) {
      core.back().end = slice.end;
    } else {
      core.push_back(slice);
    }
  }
  for (const auto& [core, slices] : cores) {
    for (const TraceEvent& slice : slices) WriteSlice(slice);
  }
  for (const auto& [device, times] : hidden) {
    const TraceFile::Track track = file_.FindTrack(device, "other");
    for (const Interval& time : times) file_.AddSlice(track, "device", "other", time, {});
  }
}

void TimelineWriter::WriteSlice(const TraceEvent& slice) {
  const Holder& holder = holders_[HolderOf(slice)];
  file_.AddSlice(file_.FindTrack(slice.source->device, Cat(Name(slice.priority), " ", slice.core)),
                 "device", Cat(holder.client, ": ", holder.model), TimeOf(slice),
                 {{"request", RequestOf(slice).number}});
}

void TimelineWriter::WriteRequest(const TracedRequest& request) {
  const TraceEvent& event = *request.event;
  const TraceFile::Track lane = FreeLane(event);
  const Json description = Describe(request);
  std::string name = event.source->model;
  if (description["outcome"] != "ok")
    name += Cat(" (", description["outcome"].get<std::string>(), ")");
  file_.AddSlice(lane, "request", event.missed ? "MISSED " + name : name, TimeOf(event),
                 description);

  const std::vector<Interval> waits = WaitsOf(request);
  for (const Interval& wait : waits) {
    const Blame blame = devices_[event.source->device].During({wait});
    file_.AddSlice(lane, "wait", WaitName(blame, wait), wait, Describe(blame));
  }
  for (const Interval& run : request.runs) {
    if (run.length() > 0) file_.AddSlice(lane, "run", "run", run, {});
  }
  if (event.missed) file_.AddMark(lane, "missed", event.end);

  const Delay delay = {&request, Sum(waits)};
  Delay& worst = worst_[HolderOf(event)];
  if (worst.request == nullptr || delay.rank() > worst.rank()) worst = delay;
}

// A client's requests can overlap, and a track's slices cannot.
TraceFile::Track TimelineWriter::FreeLane(const TraceEvent& request) {
  const std::string client = ClientName(*request.source);
  std::vector<int64_t>& ends = lane_ends_[client];
  size_t lane = 0;
  while (lane < ends.size() && ends[lane] > request.begin) ++lane;
  ends.resize(std::max(ends.size(), lane + 1));
  ends[lane] = request.end;
  return file_.FindTrack(client, Cat("requests ", lane));
}

std::string TimelineWriter::WaitName(const Blame& blame, Interval wait) const {
  if (2 * blame.idle_ns > wait.length()) return "wait (device idle)";
  const Holder& holder = holders_[blame.shares.front().holder];
  return Cat("wait for ", holder.client, holder.model.empty() ? "" : ": ", holder.model);
}

Json TimelineWriter::Describe(const TracedRequest& request) {
  const TraceEvent& event = *request.event;
  return {{"request", request.number},
          {"tenant", event.source->tenant},
          {"pid", event.source->pid},
          {"class", Name(event.priority)},
          {"outcome", event.kind == Kind::kEnded ? Name(event.outcome) : "unfinished"},
          {"missed", event.missed},
          {"wait_us", Microseconds(Sum(WaitsOf(request)))},
          {"run_us", Microseconds(Sum(request.runs))}};
}

Json TimelineWriter::Describe(const Blame& blame) const {
  Json holders = Json::array();
  for (const Blame::Share& share : blame.shares) {
    if (holders.size() == kMostHoldersNamed) break;
    Json& entry = holders.emplace_back(Json{{"client", holders_[share.holder].client}});
    if (share.holder != kOther) {
      entry["model"] = holders_[share.holder].model;
      entry["tenant"] = holders_[share.holder].tenant;
    }
    entry["device_us"] = Microseconds(share.device_ns);
    entry["share"] = ShareOf(blame, share);
  }
  return {{"delayed_by", std::move(holders)}, {"idle_us", Microseconds(blame.idle_ns)}};
}

Json TimelineWriter::WorstDelays() {
  std::vector<Delay> delays;
  delays.reserve(worst_.size());
  for (const auto& [holder, delay] : worst_) delays.push_back(delay);
  std::sort(delays.begin(), delays.end(),
            [](const Delay& a, const Delay& b) { return a.rank() > b.rank(); });
  delays.resize(std::min(delays.size(), kMostWorstDelays));

  Json worst = Json::array();
  for (const Delay& delay : delays) {
    const TraceEvent& event = *delay.request->event;
    Json entry = {{"client", ClientName(*event.source)},
                  {"model", event.source->model},
                  {"at_us", Microseconds(event.begin)}};
    entry.update(Describe(*delay.request));
    entry.update(Describe(devices_[event.source->device].During(WaitsOf(*delay.request))));
    worst.push_back(std::move(entry));
  }
  return worst;
}

}  // namespace

std::string Timeline(Recording recording, const std::optional<std::string>& tenant) {
  Normalize(recording);
  return TimelineWriter(recording, tenant).Write();
}

}  // namespace nnmux
