// A module that misbehaves on request. A model is one node, "test::Act", that adds 1 to its floats.
// Its attribute `init`, `supports`, `compile`, `run` or `release` (the first is a setting instead)
// says what else happens at that point; see Act(). In a run, that is only if the first input
// element is negative. With the attribute `cached`, it adds what CachedAddend() gives instead of 1.
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <csignal>
#include <cstdio>
#include <numeric>
#include <thread>

#include "absl/strings/str_split.h"
#include "backends/module.h"
#include "backends/worker/protocol.h"
#include "shm/buffer.h"

namespace nnmux {
namespace {

using Words = std::vector<std::string>;

const ModuleEnvironment* environment = nullptr;

absl::Status Outcome(int64_t result) { return result >= 0 ? absl::OkStatus() : ErrnoStatus("no"); }

// What a sandbox may forbid.
absl::Status Attempt(const Words& words) {
  const std::string& verb = words[0];
  const char* const object = words.back().c_str();
  if (verb == "read") return Outcome(open(object, O_RDONLY));
  if (verb == "write") return Outcome(open(object, O_WRONLY | O_CREAT, 0600));
  if (verb == "empty") return Outcome(open(object, O_RDONLY | O_TRUNC));
  if (verb == "truncate") return Outcome(truncate(object, 0));
  if (verb == "chmod") return Outcome(chmod(object, 0777));
  if (verb == "remove") return Outcome(unlink(object));
  if (verb == "signal") return Outcome(kill(std::stoi(object), 0));
  if (verb == "trace") return Outcome(ptrace(PTRACE_SEIZE, std::stoi(object), 0, 0));
  if (verb == "execute")
    return std::system(object) == 0 ? absl::OkStatus() : Invalid("no: it failed");
  if (verb == "fifo") {
    const sched_param parameters{.sched_priority = 1};
    return Outcome(sched_setscheduler(0, SCHED_FIFO, &parameters));
  }
  if (verb == "tcp") {
    const sockaddr_in address = {AF_INET, htons(std::stoi(object)), {htonl(INADDR_LOOPBACK)}};
    return Outcome(connect(socket(AF_INET, SOCK_STREAM, 0),
                           reinterpret_cast<const sockaddr*>(&address), sizeof address));
  }
  if (verb == "unix") {
    sockaddr_un address = {AF_UNIX};
    words.back().copy(address.sun_path, sizeof address.sun_path - 1);
    return Outcome(connect(socket(AF_UNIX, SOCK_STREAM, 0),
                           reinterpret_cast<const sockaddr*>(&address), sizeof address));
  }
  return absl::InternalError(Cat("no such action: ", verb));
}

// Each takes an amount, and keeps it. Nothing if the action is another.
std::optional<absl::Status> Hoard(const Words& words) {
  const std::string& verb = words[0];
  const size_t amount = std::strtoull(words.back().c_str(), nullptr, 10);
  const auto sleep = [] {
    while (true) pause();
  };
  if (verb == "memory" || verb == "addresses") {
    const int flags =
        MAP_PRIVATE | MAP_ANONYMOUS | (verb == "memory" ? MAP_POPULATE : MAP_NORESERVE);
    return Outcome(mmap(nullptr, amount, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED ? -1
                                                                                             : 0);
  }
  if (verb == "file" || verb == "deleted-file" || verb == "hidden-file") {
    if (verb == "hidden-file") mkdir("hidden", S_IWUSR | S_IXUSR);
    const char* const name = verb == "hidden-file" ? "hidden/hoard" : "hoard";
    const int fd = open(name, O_WRONLY | O_CREAT, 0600);
    if (verb == "deleted-file") unlink(name);
    return Outcome(write(fd, std::string(amount, 'x').data(), amount));
  }
  if (verb == "threads") {
    for (size_t count = 0; count < amount; ++count) std::thread(sleep).detach();
  } else if (verb == "processes") {
    for (size_t count = 0; count < amount; ++count) {
      if (fork() == 0) sleep();
    }
  } else if (verb == "orphans-memory") {
    if (fork() != 0) return absl::OkStatus();
    if (fork() != 0) _exit(0);
    std::ignore =
        mmap(nullptr, amount, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    sleep();
  } else if (verb == "folders") {
    for (std::string path = "f"; path.size() < 2 * amount; path += "/f") mkdir(path.c_str(), 0700);
  } else if (verb == "milliseconds") {
    for (const clock_t end = clock() + amount * CLOCKS_PER_SEC / 1000; clock() < end;) {
    }
  } else {
    return std::nullopt;
  }
  return absl::OkStatus();
}

// Like a device's binary, the entry is believed: any change to it changes the answers.
float CachedAddend(int64_t byte) {
  std::optional<std::string> entry = environment->cache->Get(Cat(byte));
  if (!entry) environment->cache->Put(Cat(byte), entry.emplace(4096, static_cast<char>(byte)));
  return std::accumulate(entry->begin(), entry->end(), 0.0f);
}

absl::Status Act(std::string_view action) {
  if (action.empty()) return absl::OkStatus();
  const Words words = absl::StrSplit(ForAbseil(action), ' ');
  const std::string& verb = words[0];
  if (verb == "crash") raise(SIGSEGV);
  if (verb == "crash-aside") std::thread([] { raise(SIGSEGV); }).join();
  if (verb == "kill") raise(SIGKILL);
  if (verb == "stop") raise(SIGSTOP);
  if (verb == "exit") _exit(3);
  while (verb == "hang") pause();
  for (std::atomic<bool> spins = verb == "spin"; spins;) {
  }
  if (verb == "babble" || verb == "stray-reply") {
    const worker::Message stray{.kind = worker::Kind::kReply, .call = 1 << 30};
    send(worker::kControlFd, &stray, verb == "babble" ? 7 : sizeof stray, 0);
    return Act("hang");
  }
  if (verb == "refuse") return Unsupported("not \x1b[31mhere");
  if (verb == "not-found") return absl::NotFoundError("no such thing");
  if (verb == "sleep") return Outcome(usleep(1000 * std::stoi(words[1])));
  if (verb == "shout") {
    for (int line = 0; line < 1000; ++line) std::fputs("\x1b[2Jnoise\n", stderr);
    return absl::OkStatus();
  }
  // The rest of the action, the first time only. The file marks that.
  if (verb == "once") {
    if (open(words[1].c_str(), O_CREAT | O_EXCL | O_WRONLY, 0600) < 0) return absl::OkStatus();
    return Act(words[2]);
  }
  // These answer through an error's message.
  if (verb == "pid") return absl::UnknownError(Cat(getpid()));
  if (verb == "policy")
    return absl::UnknownError(Cat(sched_getscheduler(0) & ~SCHED_RESET_ON_FORK));
  if (verb == "getenv") {
    const char* const value = std::getenv(words[1].c_str());
    return absl::UnknownError(value != nullptr ? value : "unset");
  }
  if (verb == "get") return absl::UnknownError(environment->cache->Get(words[1]).value_or("none"));
  if (verb == "put") {
    environment->cache->Put(words[1], words[2]);
    return absl::OkStatus();
  }
  if (verb == "allocate") return AlignedBytes::Allocate(std::stoull(words[1])).status();
  if (const std::optional<absl::Status> hoarded = Hoard(words)) return *hoarded;
  return Attempt(words);
}

// What only a run can do. Nothing if the action is another.
std::optional<absl::Status> ActOnRequest(std::string_view action, Request& request) {
  Request::Output& output = request.outputs[0];
  auto* const input = const_cast<std::byte*>(request.inputs[0]);
  if (action == "slices") {
    // Counts them in the output, until the input changes.
    while (*reinterpret_cast<volatile float*>(input) < 0) {
      request.MakeWay();
      if (request.IsCancelled()) return absl::CancelledError("stopped between slices");
      ++*reinterpret_cast<float*>(output.data);
      usleep(200);
    }
  } else if (action == "poll") {
    while (!request.IsCancelled()) usleep(200);
  } else if (action == "spin-under-fifo") {
    while ((sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_FIFO) {
    }
  } else if (action == "identify") {
    return absl::UnknownError(
        Cat(request.BufferAt(input)->identity(), " ", request.BufferAt(output.data)->identity()));
  } else if (action == "unprotect") {
    if (mprotect(input, 1, PROT_READ | PROT_WRITE) == 0) std::memset(input, 0, sizeof(float));
  } else if (action == "reserve") {
    return request.ReserveWorkingMemory(size_t{1} << 30);
  } else if (action == "wrong-shape") {
    output.shape = {1, 1};
  } else if (action == "negative-shape") {
    output.shape = {-1};
  } else if (action == "huge-rank") {
    output.shape.assign(kMaxRank + 1, 1);
  } else if (action == "past-capacity") {
    output.shape = {1 << 20};
  } else if (action == "grow-another") {
    request.Grow(7, 4);
  } else if (action == "false-out-of-range") {
    return absl::OutOfRangeError("no room");
  } else {
    return std::nullopt;
  }
  return absl::OkStatus();
}

struct FaultyExecution final : Execution {
  FaultyExecution(std::string what, Shape of, float adds)
      : action(std::move(what)), shape(std::move(of)), addend(adds) {}

  void Start(Request& request) override {
    const auto* const input = reinterpret_cast<const float*>(request.inputs[0]);
    request.outputs[0].shape = shape;
    if (input[0] < 0) {
      const std::optional<absl::Status> status = ActOnRequest(action, request);
      return request.Complete(status ? *status : Act(action));
    }
    auto* const output = reinterpret_cast<float*>(request.outputs[0].data);
    for (int64_t index = 0; index < ElementCount(shape); ++index)
      output[index] = input[index] + addend;
    request.Complete(absl::OkStatus());
  }

  const std::string action;
  const Shape shape;
  const float addend;
};

struct FaultyPlan final : Plan {
  const std::vector<std::optional<Shape>>& output_shapes() const override { return shapes; }
  size_t arena_bytes() const override { return 1000; }
  std::unique_ptr<Execution> NewExecution() const override {
    return std::make_unique<FaultyExecution>(action, input_shape, addend);
  }

  std::string action;
  Shape input_shape;
  float addend = 0;
  std::vector<std::optional<Shape>> shapes;
};

struct FaultyModel final : Executable {
  explicit FaultyModel(Attributes given) : attributes(std::move(given)) {}
  ~FaultyModel() override { Act(attributes.String("release")).IgnoreError(); }

  absl::StatusOr<std::shared_ptr<const Plan>> Specialize(
      std::span<const Shape> shapes) const override {
    if (shapes[0] == Shape{13}) NNMUX_RETURN_IF_ERROR(Act(attributes.String("plan_13")));
    const auto plan = std::make_shared<FaultyPlan>();
    plan->action = attributes.String("run");
    plan->input_shape = shapes[0];
    plan->addend = addend;
    const std::string_view claim = attributes.String("plan");
    if (claim != "no-outputs") plan->shapes = {shapes[0]};
    if (claim == "unknown-shape") plan->shapes = {std::nullopt};
    if (claim == "huge-shape") plan->shapes = {Shape{1 << 30, 1 << 30, 1 << 30}};
    return plan;
  }
  size_t weight_bytes() const override { return attributes.Int("weight_bytes"); }

  const Attributes attributes;
  const float addend = attributes.Int("cached") != 0 ? CachedAddend(attributes.Int("cached")) : 1;
};

struct FaultyBackend final : Backend {
  std::string_view name() const override { return "faulty"; }
  absl::StatusOr<std::vector<absl::Status>> Supports(const Graph& graph) const override {
    const std::string_view action = graph.first()->attributes.String("supports");
    if (action == "no-answers") return std::vector<absl::Status>();
    return std::vector(graph.Nodes().size(), Act(action));
  }
  absl::StatusOr<std::shared_ptr<const Executable>> Compile(Graph graph) const override {
    NNMUX_RETURN_IF_ERROR(Act(graph.first()->attributes.String("compile")));
    return std::make_shared<FaultyModel>(graph.first()->attributes);
  }
  void Review() const override {}
};

absl::StatusOr<OpenedModule> Open(const ModuleEnvironment& given) {
  environment = &given;
  std::map<std::string, std::string> settings = given.settings;
  NNMUX_RETURN_IF_ERROR(Act(settings["init"]));
  return OpenedModule{std::make_unique<FaultyBackend>(), {DeviceKind::kNpu, "faulty\n", "1"}};
}

}  // namespace
}  // namespace nnmux

nnmux::OpenModuleFunction* const kNnmuxOpenModule = nnmux::Open;
