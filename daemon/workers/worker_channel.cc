#include "daemon/workers/worker_channel.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "daemon/core/delegated_time.h"
#include "daemon/workers/digest.h"
#include "exec/spinner.h"
#include "shm/unix_socket.h"

namespace nnmux {
namespace {

using worker::Kind;
using worker::Message;
using worker::Packet;

constexpr std::string_view kRunning = "running a model";
// Between looks at the time-outs, so that a flood of messages cannot put them off.
constexpr int kMostPacketsAtOnce = 16;
// A worker that asks and never reads the answers must not pile up their fds here.
constexpr int kMostUnsentReplies = 64;

// The reply's payload, if it has one.
absl::StatusOr<UniqueFd> UseCache(const DiskCache& cache, const Message& call,
                                  std::string_view bytes) {
  if (call.kind == Kind::kCacheGet) {
    const std::optional<std::string> entry = cache.Get(bytes);
    return entry ? worker::MakePayload(*entry).value_or(UniqueFd()) : UniqueFd();
  }
  const uint64_t key_size = call.value;
  if (key_size > bytes.size()) return Invalid("a key of ", key_size, " bytes is past its payload");
  cache.Put(bytes.substr(0, key_size), bytes.substr(key_size));
  return UniqueFd();
}

}  // namespace

absl::Status StatusFromWorker(int32_t code, std::string_view text) {
  using enum absl::StatusCode;
  // Clients take the others for word of a lost session, a dropped frame or a missed deadline.
  constexpr std::array kPassedOn = {
      kOk,         kUnknown,       kInvalidArgument, kResourceExhausted, kFailedPrecondition,
      kOutOfRange, kUnimplemented, kUnavailable};
  auto known = static_cast<absl::StatusCode>(code);
  if (std::find(kPassedOn.begin(), kPassedOn.end(), known) == kPassedOn.end()) known = kInternal;
  return {known, Printable(text.substr(0, sizeof(Message::text)))};
}

WorkerChannel::WorkerChannel(std::string label, UniqueFd socket, UniqueFd wake)
    : label_(std::move(label)),
      socket_(std::move(socket)),
      wake_(std::move(wake)),
      cache_(std::make_shared<DiskCache>("", 0, "")) {}

absl::StatusOr<std::shared_ptr<WorkerChannel>> WorkerChannel::Start(const ModuleSpec& spec,
                                                                    std::string label,
                                                                    ThreadStarter& threads,
                                                                    OnEnd on_end) {
  NNMUX_ASSIGN_OR_RETURN(SocketPair sockets, SocketPair::Create());
  UniqueFd wake(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!wake.valid() || fcntl(sockets.ours.get(), F_SETFL, O_NONBLOCK) != 0)
    return ErrnoStatus("creating a channel");
  const std::shared_ptr<WorkerChannel> channel(
      new WorkerChannel(std::move(label), std::move(sockets.ours), std::move(wake)));
  const auto spawned = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> status = spawned->get_future();
  const auto supervise = [&spec, theirs = sockets.theirs.get(), channel, spawned,
                          on_end = std::move(on_end)] {
    const absl::StatusOr<std::unique_ptr<ChildProcess>> child = ChildProcess::Spawn(spec, theirs);
    if (!child.ok()) return spawned->set_value(child.status());
    channel->pid_ = (*child)->pid();
    channel->scratch_ = (*child)->scratch().path();
    Warden warden(spec.limits, spec.shared_use, (*child)->pid(), (*child)->scratch());
    spawned->set_value(absl::OkStatus());
    try {
      channel->Serve(**child, warden);
    } catch (const std::bad_alloc&) {
      channel->Stop();
    }
    channel->End((*child)->Kill(), on_end);
  };
  // Detached, since a worker that is stuck in a driver may never be reaped.
  try {
    threads.Start("nnmux-warden", supervise).detach();
  } catch (const std::system_error& error) {
    return OverLimit("no thread: ", error.what());
  }
  NNMUX_RETURN_IF_ERROR(status.get());
  return channel;
}

void WorkerChannel::SetCache(DiskCache cache) {
  auto shared = std::make_shared<DiskCache>(std::move(cache));
  const std::lock_guard lock(mutex_);
  cache_ = std::move(shared);
}

absl::StatusOr<Packet> WorkerChannel::Call(Packet call, Task task) {
  const int64_t began = SteadyNanoseconds();
  const int64_t cpu_time = CpuNanosecondsOf(pid_);
  Waiter waiter;
  Enqueue(std::move(call), std::move(task), &waiter);
  waiter.done.Wait();
  // The worker may have had other work too, so a call costs one core at most.
  const int64_t took = SteadyNanoseconds() - began;
  delegated_nanoseconds +=
      waiter.reply ? std::clamp<int64_t>(CpuNanosecondsOf(pid_) - cpu_time, 0, took) : took;
  if (!waiter.reply) return AwaitEnd();
  const Message& reply = waiter.reply->message;
  if (reply.code != 0) return StatusFromWorker(reply.code, reply.Text());
  return *std::move(waiter.reply);
}

void WorkerChannel::CallAndForget(Packet call, Task task) {
  Enqueue(std::move(call), std::move(task), nullptr);
}

void WorkerChannel::Enqueue(Packet call, Task task, Waiter* waiter) {
  const int64_t deadline = SteadyNanoseconds() + std::chrono::nanoseconds(task.timeout).count();
  const std::lock_guard lock(mutex_);
  if (is_ending_) {
    if (waiter != nullptr) waiter->done.Post();
    return;
  }
  call.message.call = ++calls_;
  pending_.emplace(calls_, Pending{std::move(task), deadline, waiter});
  outbox_.push_back(std::move(call));
  eventfd_write(wake_.get(), 1);
}

void WorkerChannel::Tell(const Message& message) {
  const std::lock_guard lock(mutex_);
  if (is_ending_) return;
  outbox_.push_back({message});
  eventfd_write(wake_.get(), 1);
}

void WorkerChannel::BeginRun(size_t lane, std::string_view model, std::string_view tenant) {
  const std::lock_guard lock(mutex_);
  if (!is_ending_) runs_[lane] = {model, tenant};
}

void WorkerChannel::EndRun(size_t lane) {
  const std::lock_guard lock(mutex_);
  runs_[lane].reset();
}

void WorkerChannel::NoteLongRun() {
  if (seems_idle_.exchange(false)) eventfd_write(wake_.get(), 1);
}

void WorkerChannel::Fail(std::string cause, Suspect culprit) {
  const std::lock_guard lock(mutex_);
  if (is_ending_.exchange(true)) return;
  cause_ = std::move(cause);
  culprit_ = std::move(culprit);
  eventfd_write(wake_.get(), 1);
}

void WorkerChannel::Stop() {
  const std::lock_guard lock(mutex_);
  if (is_ending_.exchange(true)) return;
  is_stopped_ = true;
  cause_ = "was stopped";
  eventfd_write(wake_.get(), 1);
}

absl::Status WorkerChannel::AwaitEnd() {
  ended_.Wait();
  ended_.Post();
  return end_;
}

absl::Status WorkerChannel::Reject(const absl::Status& mistake, Suspect culprit) {
  Fail(Cat("sent a malformed reply (", mistake.message(), ")"), std::move(culprit));
  return AwaitEnd();
}

void WorkerChannel::Serve(ChildProcess& child, Warden& warden) {
  int64_t look_at = SteadyNanoseconds() + Warden::kInterval;
  while (!is_ending_) {
    const int16_t events = Flush() ? POLLIN | POLLOUT : POLLIN;
    if (SteadyNanoseconds() >= look_at) look_at = CheckLimits(warden);
    const int64_t left = std::min(CheckTimeouts(), look_at) - SteadyNanoseconds();
    pollfd fds[] = {{socket_.get(), events},
                    {wake_.get(), POLLIN},
                    {child.output_fd(), POLLIN},
                    {child.pid_fd(), POLLIN}};
    poll(fds, std::size(fds), static_cast<int>(std::max<int64_t>(left / 1'000'000 + 1, 0)));
    if (eventfd_t ignored = 0; fds[1].revents != 0) {
      eventfd_read(wake_.get(), &ignored);
      look_at = std::min(look_at, SteadyNanoseconds() + Warden::kInterval);
    }
    if (fds[2].revents != 0) child.LogOutput();
    // There is no hang-up while a process that the worker forked has the socket.
    if (!ReceiveSome() || fds[3].revents != 0) Fail("", {});
  }
}

int64_t WorkerChannel::CheckLimits(Warden& warden) {
  if (std::optional<std::string> excess = warden.Look()) Fail(*std::move(excess), {});
  seems_idle_ = warden.is_idle();
  return SteadyNanoseconds() + (warden.is_idle() ? Warden::kIdleInterval : Warden::kInterval);
}

bool WorkerChannel::Flush() {
  while (true) {
    std::unique_lock lock(mutex_);
    if (outbox_.empty()) return false;
    // Others only append, which leaves the reference valid.
    const Packet& packet = outbox_.front();
    lock.unlock();
    const absl::StatusOr<bool> sent = TrySend(socket_.get(), packet);
    // A hang-up is left for the receiving side, which has the last words to read first.
    if (!sent.ok() && !absl::IsUnavailable(sent.status()))
      Fail(Cat("could not be reached (", sent.status().message(), ")"), {});
    if (!sent.value_or(false)) return true;
    lock.lock();
    outbox_.pop_front();
  }
}

int64_t WorkerChannel::CheckTimeouts() {
  std::unique_lock lock(mutex_);
  const auto first = std::min_element(
      pending_.begin(), pending_.end(),
      [](const auto& a, const auto& b) { return a.second.deadline < b.second.deadline; });
  if (first == pending_.end()) return kNever;
  const Pending call = first->second;
  lock.unlock();
  if (call.deadline <= SteadyNanoseconds()) {
    Fail(Cat("hung for ", call.task.timeout.count(), " ms while ", call.task.doing),
         call.task.suspect);
  }
  return call.deadline;
}

bool WorkerChannel::ReceiveSome() {
  for (int count = 0; count < kMostPacketsAtOnce; ++count) {
    absl::StatusOr<std::optional<Packet>> packet = worker::TryReceive(socket_.get());
    if (absl::IsUnavailable(packet.status())) return false;
    if (packet.ok() && !*packet) break;
    const absl::Status status = packet.ok() ? Handle(**std::move(packet)) : packet.status();
    if (status.ok()) continue;
    const std::lock_guard lock(mutex_);
    if (!is_ending_.exchange(true))
      cause_ = Cat("sent a malformed message (", status.message(), ")");
    break;
  }
  return true;
}

absl::Status WorkerChannel::Handle(Packet packet) {
  const Message& message = packet.message;
  if (message.kind == Kind::kCacheGet || message.kind == Kind::kCachePut)
    return ServeCache(std::move(packet));
  const std::lock_guard lock(mutex_);
  const auto call = pending_.find(message.call);
  if (message.kind == Kind::kLastWords) {
    if (call != pending_.end()) last_words_ = call->second.task;
    if (const uint64_t lane = message.object - 1; lane < runs_.size() && runs_.at(lane)) {
      const Run& run = runs_.at(lane).value();
      last_words_ = {.doing = kRunning,
                     .suspect = {std::string(run.first), std::string(run.second)}};
    }
    return absl::OkStatus();
  }
  if (message.kind != Kind::kReply || call == pending_.end()) {
    return Invalid("kind ", static_cast<uint32_t>(message.kind), " for call ", message.call,
                   "; expected a reply to a call in progress");
  }
  if (Waiter* const waiter = call->second.waiter) {
    waiter->reply = std::move(packet);
    waiter->done.Post();
  }
  pending_.erase(call);
  return absl::OkStatus();
}

absl::Status WorkerChannel::ServeCache(Packet call) {
  const absl::StatusOr<Mapping> payload =
      worker::MapPayload(std::move(call.fd), worker::kLargestCachePayload);
  // If the daemon had no room for the fd or its mapping, that is a miss, and no fault of the
  // worker.
  const bool lacks_room = call.message.code != 0 || absl::IsResourceExhausted(payload.status());
  if (!lacks_room) NNMUX_RETURN_IF_ERROR(payload.status());
  std::unique_lock lock(mutex_);
  const std::shared_ptr<const DiskCache> cache = cache_;
  const auto is_reply = [](const Packet& each) { return each.message.kind == Kind::kReply; };
  if (std::count_if(outbox_.begin(), outbox_.end(), is_reply) >= kMostUnsentReplies)
    return Invalid("it does not read its replies");
  lock.unlock();

  Packet reply{Message::Reply(call.message)};
  if (!lacks_room) {
    NNMUX_ASSIGN_OR_RETURN(reply.fd, UseCache(*cache, call.message, AsText(payload->bytes())));
  }
  lock.lock();
  outbox_.push_back(std::move(reply));
  return absl::OkStatus();
}

void WorkerChannel::End(const std::string& how, const OnEnd& on_end) {
  std::unique_lock lock(mutex_);
  std::vector<Task> tasks;
  if (last_words_) {
    tasks = {*last_words_};
  } else {
    for (const auto& [number, call] : pending_) tasks.push_back(call.task);
    for (const std::optional<Run>& run : runs_) {
      if (run) tasks.push_back({kRunning, {}, {std::string(run->first), std::string(run->second)}});
    }
  }
  Ending ending{.suspects = {culprit_}};
  if (culprit_.model.empty()) {
    for (const Task& task : tasks) ending.suspects.push_back(task.suspect);
  }
  if (cause_.empty()) cause_ = tasks.size() == 1 ? Cat(how, " while ", tasks[0].doing) : how;
  end_ = absl::UnavailableError(Cat(label_, ": the worker ", cause_));
  if (!is_stopped_) ending.fault = end_;
  const std::map<uint64_t, Pending> calls = std::move(pending_);
  const std::deque<Packet> unsent = std::move(outbox_);
  lock.unlock();

  on_end(ending);
  ended_.Post();
  for (const auto& [number, call] : calls) {
    if (call.waiter != nullptr) call.waiter->done.Post();
  }
}

}  // namespace nnmux
