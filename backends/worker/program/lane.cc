#include "backends/worker/program/lane.h"

#include <future>
#include <thread>

#include "backends/worker/program/last_words.h"
#include "exec/spinner.h"
#include "exec/thread_priority.h"

namespace nnmux::worker {
namespace {

// Runs this close together are worth spinning for.
constexpr int64_t kBackToBack = 100'000;

}  // namespace

Lane::Lane(const LaneSpec& spec, Objects& objects, std::unique_ptr<ring::Consumer> ring,
           UniqueFd doorbell)
    : spec_(spec), objects_(objects), ring_(std::move(ring)), doorbell_(std::move(doorbell)) {
  core = spec.core;
}

pid_t Lane::StartThread(size_t index) {
  std::promise<pid_t> started;
  std::future<pid_t> thread = started.get_future();
  std::thread([this, index, started = std::move(started)]() mutable {
    started.set_value(gettid());
    // Only the daemon can give a thread SCHED_FIFO.
    SetThreadPriority(spec_.threads_class, 0).IgnoreError();
    NnmuxErrand()->lane = index + 1;
    Serve();
  }).detach();
  return thread.get();
}

void Lane::Cancel(uint32_t run) {
  const std::lock_guard lock(mutex_);
  cancelled_run_ = run;
  if (run == run_) cancelled = true;
}

void Lane::Serve() {
  while (true) {
    Begin(AwaitRun());
    // The daemon releases no plan that is running.
    HeldPlan& held = *objects_.plans.At(block_->plan);
    const std::vector<std::optional<Shape>>& planned = held.plan->output_shapes();
    for (size_t index = 0; index < outputs.size(); ++index) {
      outputs[index].shape.clear();
      if (planned[index]) outputs[index].shape = *planned[index];
    }
    std::unique_ptr<Execution>& execution = held.executions[spec_.slot];
    if (execution == nullptr) execution = held.plan->NewExecution();
    awaited_ = 2;
    execution->Start(*this);
    Leave();
  }
}

ring::Submission Lane::AwaitRun() {
  const int64_t idle_since = SteadyNanoseconds();
  Spinner spinner;
  bool spins = spec_.threads_class == Priority::kNormal && back_to_back_;
  while (true) {
    const std::optional<ring::Submission> entry = ring_->Pop().value();
    if (entry && entry->binding != 0) {
      back_to_back_ = SteadyNanoseconds() - idle_since < kBackToBack;
      return *entry;
    }
    if (entry) {
      spins = true;
      spinner.Reset();
    }
    if (entry || (spins && spinner.Wait(Spinner::Expecting::kRequest))) continue;
    ring_->SetPolling(false);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    char rings[64];
    if (ring_->IsEmpty() && read(doorbell_.get(), rings, sizeof rings) == 0) _exit(0);
    ring_->SetPolling(true);
  }
}

void Lane::Begin(const ring::Submission& run) {
  {
    const std::lock_guard lock(mutex_);
    run_ = run.sequence;
    cancelled = run_ == cancelled_run_;
  }
  block_ = reinterpret_cast<RunBlock*>(AddressOf({.buffer = run.binding}));
  priority = block_->priority;
  working_bytes_ = block_->working_bytes;
  steps_.clear();
  profile = block_->wants_profile != 0 ? &steps_ : nullptr;
  inputs.resize(block_->input_count);
  outputs.resize(block_->output_count);
  const RunPort* port = block_->ports();
  for (const std::byte*& input : inputs) input = AddressOf(port++->place);
  for (Output& output : outputs) {
    output.shape.reserve(kMaxRank);
    output.capacity = port->place.bytes;
    output.data = AddressOf(port++->place);
  }
}

void Lane::Complete(absl::Status status) {
  status_ = std::move(status);
  Leave();
}

void Lane::Leave() {
  if (--awaited_ > 0) return;
  if (profile != nullptr) {
    const std::string report = Encode(steps_);
    if (const auto room = Ask({.what = Question::For::kProfile, .bytes = report.size()}))
      std::memcpy(AddressOf(*room), report.data(), report.size());
  }
  RunPort* port = block_->ports() + inputs.size();
  for (const Output& output : outputs) {
    port->rank = output.shape.size();
    std::copy_n(output.shape.begin(), std::min<size_t>(port->rank, kMaxRank), port->extents);
    ++port;
  }
  block_->question = {};
  ring_->BeginRecord(0, status_);
  {
    const std::lock_guard lock(mutex_);
    buffers_.clear();
  }
  ring_->Publish(0);
}

std::byte* Lane::AddressOf(const Place& place) {
  std::shared_ptr<const Buffer> buffer = objects_.buffers.At(place.buffer);
  const std::lock_guard lock(mutex_);
  return buffers_.emplace_back(std::move(buffer))->bytes().data() + place.offset;
}

std::optional<Place> Lane::Ask(const Question& question) {
  const std::lock_guard lock(asking_);
  const uint32_t answers = block_->answers;
  block_->question = question;
  ring_->Publish(0);
  while (block_->answers == answers) SleepWhile(&block_->answers, answers);
  // The entry that came with the answer, unless the lane's thread is free and has taken it.
  ring_->Pop().IgnoreError();
  return block_->granted != 0 ? std::optional(block_->answer) : std::nullopt;
}

bool Lane::Grow(size_t output, size_t bytes) {
  const auto room = Ask({Question::For::kOutput, static_cast<uint32_t>(output), bytes});
  if (!room) return false;
  outputs[output].data = AddressOf(*room);
  outputs[output].capacity = room->bytes;
  return true;
}

absl::Status Lane::ReserveWorkingMemory(size_t bytes) {
  if (bytes <= working_bytes_) return absl::OkStatus();
  // The daemon knows the reason, and gives it to the client.
  if (!Ask({.what = Question::For::kWorkingMemory, .bytes = bytes})) {
    return OverLimit("the daemon refused ", bytes, " bytes of working memory");
  }
  working_bytes_ = bytes;
  return absl::OkStatus();
}

std::shared_ptr<const Buffer> Lane::BufferAt(const std::byte* address) const {
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<const Buffer>& buffer : buffers_) {
    const std::span<const std::byte> bytes = buffer->bytes();
    if (address >= bytes.data() && address < bytes.data() + bytes.size()) return buffer;
  }
  return nullptr;
}

void Lane::MakeWay() {
  ++block_->slices;
  while (block_->gate == Gate::kHeld) SleepWhile(&block_->gate, static_cast<uint32_t>(Gate::kHeld));
  if (block_->gate == Gate::kStopped) cancelled = true;
  ++block_->slices;
}

}  // namespace nnmux::worker
