#pragma once

#include "backends/opencl/importer.h"

namespace nnmux::opencl {

// Runs one schedule for one request at a time, on the calling thread.
//
// Launches go out in slices of about Settings::slice_us, and a longer one is cut between
// work-groups. While the device runs one slice the next is queued; before a third goes out, the
// runner makes way for more urgent requests and looks for cancellation.
class Runner {
 public:
  Runner(const Device& device, const Settings& settings, const Schedule& schedule);

  // Whatever the result, the device is done with the request's memory by then.
  absl::Status Run(Request& request, Workspace& workspace);

 private:
  // Some work-groups of one dispatch.
  struct Piece {
    Event event;
    size_t operation;
    const Dispatch* dispatch;
    int64_t groups;
  };
  struct Slice {
    std::vector<Piece> timed;
    Event end;
  };

  absl::Status PlacePorts();
  absl::Status Submit();
  absl::Status Submit(size_t operation, const Dispatch& dispatch);
  absl::Status EndSlice();
  // Waits for the slice, and takes its times.
  absl::Status Retire(Slice& slice);
  // Reads the outputs that were not imported, and waits for all that has been enqueued.
  absl::Status Drain(bool reads_outputs);

  const Device& device_;
  const Schedule& schedule_;
  const double slice_nanoseconds_;
  Importer importer_;
  std::vector<Location> ports_;

  // Of the current run.
  Request* request_ = nullptr;
  Workspace* workspace_ = nullptr;
  cl_command_queue queue_ = nullptr;
  bool times_launches_ = false;
  Slice open_;
  double open_nanoseconds_ = 0;
  Slice running_;
  // The sums over the pieces of the dispatch that was timed last.
  const Dispatch* timed_ = nullptr;
  int64_t timed_nanoseconds_ = 0;
  int64_t timed_groups_ = 0;
  size_t first_report_ = 0;
};

}  // namespace nnmux::opencl
