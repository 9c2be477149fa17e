// nnmux-worker: the process in which one module runs. Only the daemon starts it.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "backends/worker/graph_file.h"
#include "backends/worker/program/daemon_link.h"
#include "backends/worker/program/lane.h"
#include "backends/worker/program/last_words.h"
#include "backends/worker/program/sandbox.h"

namespace nnmux::worker {
namespace {

template <typename T>
absl::Status Attach(const T& payload, Packet& reply) {
  NNMUX_ASSIGN_OR_RETURN(reply.fd, MakePayload(Encode(payload)));
  return absl::OkStatus();
}

// A module may throw this for other reasons too.
absl::Status NoThread(const std::system_error& error) {
  if (error.code() != std::errc::resource_unavailable_try_again)
    return absl::InternalError(error.what());
  return OverLimit("the worker cannot start a thread: ", error.what());
}

absl::StatusOr<Graph> GraphOf(Packet& call) {
  NNMUX_ASSIGN_OR_RETURN(const SealedFile file, SealedFile::Adopt(std::move(call.fd)));
  return ReadGraph(file);
}

class Worker {
 public:
  // This thread never runs a module's slow code, so cancellations and the cache get through.
  [[noreturn]] void Serve() {
    while (true) Dispatch(link_.Receive());
  }

 private:
  using Handler = absl::Status (Worker::*)(Packet& call, Packet& reply);

  void Dispatch(Packet call) {
    const Message& message = call.message;
    switch (message.kind) {
      // clang-format off
      case Kind::kEnterSandbox: return Answer(&Worker::Confine, std::move(call));
      case Kind::kOpenLane: return Answer(&Worker::OpenLane, std::move(call));
      case Kind::kMap: return Answer(&Worker::Map, std::move(call));
      case Kind::kOpenModule: return AnswerAside(&Worker::OpenModule, std::move(call));
      case Kind::kSupports: return AnswerAside(&Worker::Supports, std::move(call));
      case Kind::kDescribe: return AnswerAside(&Worker::Describe, std::move(call));
      case Kind::kManage: return AnswerAside(&Worker::Manage, std::move(call));
      case Kind::kCompile: return AnswerAside(&Worker::Compile, std::move(call));
      case Kind::kSpecialize: return AnswerAside(&Worker::Specialize, std::move(call));
      case Kind::kRelease: return AnswerAside(&Worker::Release, std::move(call));
      case Kind::kUnmap: return objects_.buffers.Remove(message.object);
      // clang-format on
      case Kind::kCancel:
        lanes_.at(message.object)->Cancel(message.value);
        return backend_.load()->Review();
      default:
        std::abort();
    }
  }

  void Answer(Handler handler, Packet call) {
    Packet reply{Message::Reply(call.message)};
    absl::Status status;
    try {
      status = call.message.code == 0 ? (this->*handler)(call, reply)
                                      : OverLimit("the worker: ", call.message.Text());
    } catch (const std::bad_alloc&) {
      status = OverLimit("the worker is out of memory");
    } catch (const std::system_error& error) {
      status = NoThread(error);
    } catch (const std::exception& error) {
      status = absl::InternalError(error.what());
    }
    if (!status.ok()) reply = {Message::Reply(call.message, status)};
    DaemonLink::Send(reply);
  }

  void AnswerAside(Handler handler, Packet call) {
    const Message message = call.message;
    try {
      std::thread([this, handler, call = std::move(call)]() mutable {
        NnmuxErrand()->call = call.message.call;
        Answer(handler, std::move(call));
      }).detach();
    } catch (const std::system_error& error) {
      DaemonLink::Send({Message::Reply(message, NoThread(error))});
    }
  }

  absl::Status Confine(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(const SandboxRules rules, ReadPayload<SandboxRules>(std::move(call.fd)));
    NNMUX_ASSIGN_OR_RETURN(const std::string kind, EnterSandbox(rules));
    reply.message.SetText(kind);
    return absl::OkStatus();
  }

  absl::Status OpenLane(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(std::unique_ptr<ring::Consumer> ring, ring::Consumer::Create());
    reply.fd.Reset(fcntl(ring->memory_fd(), F_DUPFD_CLOEXEC, 0));
    const size_t index = call.message.object;
    const LaneSpec spec = LaneSpec::At(static_cast<Sharing>(call.message.value), index);
    lanes_.push_back(std::make_unique<Lane>(spec, objects_, std::move(ring), std::move(call.fd)));
    reply.message.value = lanes_.back()->StartThread(index);
    return absl::OkStatus();
  }

  absl::Status Map(Packet& call, Packet& /*reply*/) {
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Buffer> buffer, ImportBuffer(std::move(call.fd)));
    objects_.buffers.Add(call.message.object, std::move(buffer));
    return absl::OkStatus();
  }

  absl::Status OpenModule(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(const ModuleSetup setup, ReadPayload<ModuleSetup>(std::move(call.fd)));
    environment_ = {.settings = {setup.settings.begin(), setup.settings.end()},
                    .allow_fp16 = setup.allow_fp16 != 0,
                    .threads = setup.threads,
                    .cache = &link_,
                    .packages = setup.packages};
    void* const library = dlopen(setup.path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const symbol = library != nullptr ? dlsym(library, "kNnmuxOpenModule") : nullptr;
    if (symbol == nullptr) return absl::FailedPreconditionError(dlerror());
    OpenModuleFunction* const open = *static_cast<OpenModuleFunction**>(symbol);
    NNMUX_ASSIGN_OR_RETURN(OpenedModule opened, open(environment_));
    backend_ = opened.backend.release();
    return Attach(ModuleFacts{opened.device, opened.operators}, reply);
  }

  absl::Status Supports(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(const Graph graph, GraphOf(call));
    NNMUX_ASSIGN_OR_RETURN(const std::vector<absl::Status> answers,
                           backend_.load()->Supports(graph));
    std::vector<Verdict> verdicts;
    verdicts.reserve(answers.size());
    for (const absl::Status& answer : answers)
      verdicts.emplace_back(answer.raw_code(), answer.message());
    return Attach(verdicts, reply);
  }

  absl::Status Describe(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(const Graph graph, GraphOf(call));
    NNMUX_ASSIGN_OR_RETURN(const OpaqueFacts facts, backend_.load()->Describe(graph));
    return Attach(facts, reply);
  }

  absl::Status Manage(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(const Properties changes, ReadPayload<Properties>(std::move(call.fd)));
    NNMUX_ASSIGN_OR_RETURN(const Properties properties,
                           objects_.models.At(call.message.object)->Manage(changes));
    return Attach(properties, reply);
  }

  absl::Status Compile(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(Graph graph, GraphOf(call));
    NNMUX_ASSIGN_OR_RETURN(std::shared_ptr<const Executable> model,
                           backend_.load()->Compile(std::move(graph)));
    reply.message.value = model->weight_bytes();
    objects_.models.Add(call.message.object, std::move(model));
    return absl::OkStatus();
  }

  absl::Status Specialize(Packet& call, Packet& reply) {
    NNMUX_ASSIGN_OR_RETURN(const auto shapes, ReadPayload<std::vector<Shape>>(std::move(call.fd)));
    const auto held = std::make_shared<HeldPlan>();
    NNMUX_ASSIGN_OR_RETURN(held->plan, objects_.models.At(call.message.value)->Specialize(shapes));
    NNMUX_RETURN_IF_ERROR(Attach(PlanFacts{held->plan->output_shapes(),
                                           held->plan->arena_bytes() + held->plan->kept_bytes()},
                                 reply));
    objects_.plans.Add(call.message.object, held);
    return absl::OkStatus();
  }

  absl::Status Release(Packet& call, Packet& /*reply*/) {
    objects_.plans.Remove(call.message.object);
    objects_.models.Remove(call.message.object);
    return absl::OkStatus();
  }

  DaemonLink link_;
  ModuleEnvironment environment_;
  std::atomic<const Backend*> backend_ = nullptr;
  Objects objects_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace
}  // namespace nnmux::worker

#ifdef __SANITIZE_ADDRESS__
// A driver's LLVM replaces the signal stack, which the sanitizer would then try to unmap.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "use_sigaltstack=0";
}
#endif

int main() {
  using nnmux::worker::kControlFd;
  if (fcntl(kControlFd, F_SETFD, FD_CLOEXEC) != 0) {
    std::fputs("nnmux-worker is started by nnmuxd\n", stderr);
    return 2;
  }
  // If the daemon has died already, the channel has hung up.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  nnmux::worker::ReportLastWords();
  nnmux::worker::Worker().Serve();
}
