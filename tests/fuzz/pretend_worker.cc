#include "tests/fuzz/pretend_worker.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>

#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "shm/ring.h"
#include "tests/fuzz/script.h"

namespace nnmux::fuzz {
namespace {

using worker::Kind;
using worker::Packet;

class PretendWorker {
 public:
  PretendWorker(std::string script, int control, int output)
      : script_(std::move(script)),
        control_(fcntl(control, F_DUPFD_CLOEXEC, 0)),
        output_(fcntl(output, F_DUPFD_CLOEXEC, 0)) {
    fcntl(output_.get(), F_SETFL, O_NONBLOCK);
    std::string_view rest = script_;
    while (const std::optional<Line> line = Take<Line>(rest)) {
      lines_.push_back({*line, rest.substr(0, line->size)});
      rest.remove_prefix(lines_.back().payload.size());
    }
    thread_ = std::thread([this] { Serve(); });
  }
  ~PretendWorker() {
    HangUp();
    thread_.join();
  }

 private:
  struct Turn : Line {
    std::string_view payload;
  };
  struct Lane {
    UniqueFd doorbell;
    std::unique_ptr<ring::Consumer> ring;
    worker::RunBlock* block = nullptr;
  };

  void HangUp() const { shutdown(control_.get(), SHUT_RDWR); }

  Turn Next(Turn otherwise) {
    const auto found = std::ranges::find(lines_, otherwise.cue, &Turn::cue);
    if (found == lines_.end()) return otherwise;
    const Turn turn = *found;
    lines_.erase(found);
    if ((turn.flags & Line::kPrints) != 0) {
      std::ignore = write(output_.get(), turn.payload.data(), turn.payload.size());
    }
    if ((turn.flags & Line::kHangsUp) != 0) HangUp();
    return turn;
  }

  void Serve() {
    while (true) {
      std::vector<pollfd> fds = {{control_.get(), POLLIN}};
      for (const Lane& lane : lanes_) fds.push_back({lane.doorbell.get(), POLLIN});
      poll(fds.data(), fds.size(), -1);
      for (size_t index = 1; index < fds.size(); ++index) {
        if (fds[index].revents != 0) TakeEntries(lanes_[index - 1]);
      }
      if (fds[0].revents == 0) continue;
      absl::StatusOr<std::optional<Packet>> call = worker::TryReceive(control_.get());
      if (!call.ok()) return;
      Answer(std::move(call->value()));
    }
  }

  void Answer(Packet call) {
    const Kind kind = call.message.kind;
    if (kind == Kind::kReply || kind == Kind::kUnmap || kind == Kind::kCancel) return;
    Packet reply{worker::Message::Reply(call.message)};
    if (kind == Kind::kOpenLane) reply.fd = OpenLane(std::move(call.fd));
    if (kind == Kind::kOpenLane || kind == Kind::kEnterSandbox) return Send(reply);
    if (kind == Kind::kMap) {
      buffers_[call.message.object] = ImportBuffer(std::move(call.fd)).value();
    }
    do {
      const Turn turn = Next({{kind}});
      reply = {{static_cast<Kind>(turn.kind), turn.code,
                call.message.call + ((turn.flags & Line::kOtherCall) != 0 ? 1000 : 0), turn.object,
                turn.value}};
      if ((turn.flags & Line::kPayloadIsText) != 0) {
        turn.payload.copy(reply.message.text, sizeof reply.message.text);
      }
      if ((turn.flags & Line::kNoPayload) == 0) {
        reply.fd = (turn.flags & Line::kUnsealedPayload) != 0
                       ? CreateSizedMemfd("payload", turn.size).value()
                       : worker::MakePayload(turn.payload).value();
      }
      Send(reply);
    } while (reply.message.kind != Kind::kReply);
  }

  // A packet that found no room would be awaited until a time-out.
  void Send(const Packet& packet) const {
    while (!worker::TrySend(control_.get(), packet).value_or(true)) {
      pollfd room = {control_.get(), POLLOUT};
      poll(&room, 1, -1);
    }
  }

  UniqueFd OpenLane(UniqueFd doorbell) {
    Lane& lane = lanes_.emplace_back(Lane{std::move(doorbell), ring::Consumer::Create().value()});
    return UniqueFd(fcntl(lane.ring->memory_fd(), F_DUPFD_CLOEXEC, 0));
  }

  void TakeEntries(Lane& lane) {
    char rings[64];
    if (read(lane.doorbell.get(), rings, sizeof rings) == 0) lane.doorbell.Reset();
    while (const std::optional<ring::Submission> entry = lane.ring->Pop().value()) {
      if (entry->binding != 0) {
        lane.block =
            reinterpret_cast<worker::RunBlock*>(buffers_.at(entry->binding)->bytes().data());
      }
      if (lane.block != nullptr) TakeTurn(lane);
    }
  }

  void TakeTurn(Lane& lane) {
    const Turn turn = Next({{Line::kRun, 0}});
    worker::RunBlock& block = *lane.block;
    const worker::Question::For asked = block.question.what;
    if (asked == worker::Question::For::kProfile && block.granted != 0) {
      std::byte* const room = &buffers_.at(block.answer.buffer)->bytes()[block.answer.offset];
      turn.payload.copy(reinterpret_cast<char*>(room), block.answer.bytes);
    } else {
      turn.payload.copy(reinterpret_cast<char*>(block.ports() + block.input_count),
                        block.output_count * sizeof(worker::RunPort));
    }
    block.question = {static_cast<worker::Question::For>(turn.kind),
                      static_cast<uint32_t>(turn.object), turn.value};
    if (turn.kind == 0) lane.block = nullptr;
    ring::Record& record = lane.ring->BeginRecord(0, absl::OkStatus());
    record.code = turn.code;
    record.message_size = static_cast<uint32_t>(turn.value);
    if ((turn.flags & Line::kPayloadIsText) != 0) {
      turn.payload.copy(record.message, sizeof record.message);
    }
    if ((turn.flags & Line::kDamagesRecord) == 0) return lane.ring->Publish(0);
    record.state = ring::kSleeping + 1 + turn.size;
  }

  const std::string script_;
  const UniqueFd control_;
  const UniqueFd output_;
  std::list<Turn> lines_;
  std::vector<Lane> lanes_;
  std::map<uint64_t, std::unique_ptr<Buffer>> buffers_;
  std::thread thread_;
};

// Above any that Linux gives, so that the daemon's other calls find no such process.
constexpr pid_t kFirstPid = 1 << 23;

std::mutex mutex;
std::string current_script;
pid_t next_pid = kFirstPid;
std::map<pid_t, std::unique_ptr<PretendWorker>> workers;
thread_local std::map<int, int> inherited;  // The daemon's fds, by the worker's numbers for them.

}  // namespace

std::string Say(Line line, std::string_view payload) {
  line.size = static_cast<uint16_t>(payload.size());
  return Cat(Script(line), payload);
}

void SetWorkersScript(std::string_view script) {
  const std::lock_guard lock(mutex);
  current_script = script;
}

bool AnyWorkerIsLeft() {
  const std::lock_guard lock(mutex);
  return !workers.empty();
}

extern "C" int __wrap_posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t* /*actions*/,
                                                       int fd, int number) {
  inherited[number] = fd;
  return 0;
}

extern "C" int __wrap_posix_spawn(pid_t* pid, const char* /*path*/, const void* /*actions*/,
                                  const void* /*attributes*/, char* const* /*arguments*/,
                                  char* const* /*environment*/) {
  const std::lock_guard lock(mutex);
  *pid = next_pid++;
  workers[*pid] = std::make_unique<PretendWorker>(current_script, inherited.at(worker::kControlFd),
                                                  inherited.at(STDOUT_FILENO));
  return 0;
}

extern "C" int __wrap_kill(pid_t pid, int /*signal*/) {
  const std::lock_guard lock(mutex);
  workers.erase(std::abs(pid));
  return 0;
}

// Each input joins a background lane's thread, which a busy machine would starve under SCHED_IDLE.
extern "C" int __wrap_sched_setscheduler(pid_t /*thread*/, int /*policy*/,
                                         const void* /*setting*/) {
  return 0;
}

}  // namespace nnmux::fuzz
