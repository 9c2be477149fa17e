#include "backends/opencl/runner.h"

#include <algorithm>

#include "backends/cpu/exhaustion.h"
#include "exec/spinner.h"

namespace nnmux::opencl {
namespace {

// An event for each launch costs drivers some microseconds, so after the first runs, which correct
// the guesses, only enough are timed to follow the device's clock.
constexpr uint64_t kFirstTimedRuns = 3;
constexpr uint64_t kRunsPerTimedRun = 32;

absl::Status MakeWay(Request& request) {
  if (!request.IsCancelled()) request.MakeWay();
  return request.IsCancelled() ? absl::CancelledError("the request was cancelled")
                               : absl::OkStatus();
}

}  // namespace

Runner::Runner(const Device& device, const Settings& settings, const Schedule& schedule)
    : device_(device),
      schedule_(schedule),
      slice_nanoseconds_(1000.0 * static_cast<double>(settings.slice_us)),
      importer_(device, settings),
      ports_(schedule.ports.size()) {}

absl::Status Runner::Run(Request& request, Workspace& workspace) {
  for (size_t index = 0; index < request.outputs.size(); ++index) {
    request.outputs[index].shape = *schedule_.output_shapes[index];
  }
  NNMUX_RETURN_IF_ERROR(FitOutputs(request, [](size_t) { return ElementType::kFloat32; }));
  NNMUX_RETURN_IF_ERROR(request.ReserveWorkingMemory(schedule_.arena_bytes()));
  NNMUX_RETURN_IF_ERROR(workspace.Reserve(schedule_.arena_bytes()));
  NNMUX_RETURN_IF_ERROR(MakeWay(request));

  request_ = &request;
  workspace_ = &workspace;
  queue_ = device_.queues[request.priority].get();
  const uint64_t run = std::atomic_ref(schedule_.runs)++;
  times_launches_ =
      request.profile != nullptr || run < kFirstTimedRuns || run % kRunsPerTimedRun == 0;
  open_nanoseconds_ = 0;
  timed_ = nullptr;
  if (request.profile != nullptr) {
    first_report_ = request.profile->size();
    request.profile->insert(request.profile->end(), schedule_.reports.begin(),
                            schedule_.reports.end());
  }
  request.started_ns = SteadyNanoseconds();

  absl::Status status = CatchingExhaustion([&] { return Submit(); });
  status.Update(Drain(/*reads_outputs=*/status.ok()));
  return status;
}

absl::Status Runner::PlacePorts() {
  importer_.Begin();
  for (size_t index = 0; index < ports_.size(); ++index) {
    const Schedule::Port& port = schedule_.ports[index];
    ports_[index] = {nullptr, static_cast<cl_uint>(port.offset)};
    if (port.bytes == 0) continue;
    const bool is_input = index < schedule_.input_count;
    const std::byte* address =
        is_input ? request_->inputs[index] : request_->outputs[index - schedule_.input_count].data;
    if (const std::optional<Location> imported = importer_.Find(*request_, address, port.bytes)) {
      ports_[index] = *imported;
    } else if (is_input) {
      NNMUX_RETURN_IF_ERROR(
          Checked(device_.cl.EnqueueWriteBuffer(queue_, workspace_->arena(), CL_FALSE, port.offset,
                                                port.bytes, address, 0, nullptr, nullptr),
                  "writing an input"));
    }
  }
  return importer_.Acquire(queue_);
}

absl::Status Runner::Submit() {
  NNMUX_RETURN_IF_ERROR(PlacePorts());
  absl::Status status;
  for (size_t operation = 0; operation < schedule_.operations.size(); ++operation) {
    for (const Dispatch& dispatch : schedule_.operations[operation].dispatches) {
      if (status.ok()) status = Submit(operation, dispatch);
    }
  }
  status.Update(importer_.Release(queue_));
  return status;
}

absl::Status Runner::Submit(size_t operation, const Dispatch& dispatch) {
  for (int64_t first = 0; first < dispatch.groups;) {
    const double each = dispatch.group_nanoseconds();
    const auto left = static_cast<double>(dispatch.groups - first);
    if (open_nanoseconds_ > 0 && open_nanoseconds_ + left * each > slice_nanoseconds_) {
      NNMUX_RETURN_IF_ERROR(EndSlice());
      continue;
    }
    // Fewer groups than compute units would take no less time.
    const double fitting =
        std::max<double>(slice_nanoseconds_ / each, device_.traits.compute_units);
    const auto groups = static_cast<int64_t>(std::min(left, fitting));
    Event event;
    NNMUX_RETURN_IF_ERROR(workspace_->Enqueue(queue_, schedule_, ports_, dispatch, first, groups,
                                              times_launches_ ? &event : nullptr));
    if (times_launches_) open_.timed.push_back({std::move(event), operation, &dispatch, groups});
    open_nanoseconds_ += kLaunchNanoseconds + static_cast<double>(groups) * each;
    first += groups;
  }
  return absl::OkStatus();
}

absl::Status Runner::EndSlice() {
  const Api& cl = device_.cl;
  cl_event end = nullptr;
  const cl_int error = cl.EnqueueMarkerWithWaitList(queue_, 0, nullptr, &end);
  open_.end = {end, {cl.ReleaseEvent}};
  NNMUX_RETURN_IF_ERROR(Checked(error != CL_SUCCESS ? error : cl.Flush(queue_), "submitting work"));
  NNMUX_RETURN_IF_ERROR(Retire(running_));
  std::swap(open_, running_);
  open_nanoseconds_ = 0;
  return MakeWay(*request_);
}

absl::Status Runner::Retire(Slice& slice) {
  const Event end = std::move(slice.end);
  if (cl_event handle = end.get()) {
    NNMUX_RETURN_IF_ERROR(Checked(device_.cl.WaitForEvents(1, &handle), "running kernels"));
  }
  for (const Piece& piece : slice.timed) {
    const int64_t nanoseconds = device_.Nanoseconds(piece.event.get());
    if (std::exchange(timed_, piece.dispatch) != piece.dispatch) {
      timed_nanoseconds_ = timed_groups_ = 0;
    }
    timed_nanoseconds_ += nanoseconds;
    timed_groups_ += piece.groups;
    piece.dispatch->Learn(timed_nanoseconds_, timed_groups_);
    if (request_->profile != nullptr) {
      StepReport& report = (*request_->profile)[first_report_ + piece.operation];
      report.nanoseconds += nanoseconds;
      report.calls = 1;
      ++report.tasks;
    }
  }
  slice.timed.clear();
  return absl::OkStatus();
}

absl::Status Runner::Drain(bool reads_outputs) {
  const Api& cl = device_.cl;
  absl::Status status;
  for (size_t index = schedule_.input_count; reads_outputs && index < ports_.size(); ++index) {
    const Schedule::Port& port = schedule_.ports[index];
    if (port.bytes == 0 || ports_[index].buffer != nullptr) continue;
    std::byte* address = request_->outputs[index - schedule_.input_count].data;
    status.Update(Checked(cl.EnqueueReadBuffer(queue_, workspace_->arena(), CL_FALSE, port.offset,
                                               port.bytes, address, 0, nullptr, nullptr),
                          "reading an output"));
  }
  // Other runs of the class share the queue, so this waits for a marker and not for all of it.
  cl_event end = nullptr;
  status.Update(Checked(cl.EnqueueMarkerWithWaitList(queue_, 0, nullptr, &end), "submitting work"));
  open_.end = {end, {cl.ReleaseEvent}};
  status.Update(Checked(cl.Flush(queue_), "submitting work"));
  for (Slice* slice : {&running_, &open_}) {
    if (status.ok()) status = Retire(*slice);
  }
  if (!status.ok()) {
    cl.Finish(queue_);
    running_ = {};
    open_ = {};
  }
  return status;
}

}  // namespace nnmux::opencl
