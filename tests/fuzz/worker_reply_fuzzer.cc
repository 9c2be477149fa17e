// All that the daemon reads from a worker: messages, payloads, the log, and the records, questions,
// shapes and profiles of runs. After a Scene, an input is a script for pretend_worker.h.
#include <cstdio>
#include <future>
#include <set>

#include "daemon/ops/op_registry.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/workers/workers.h"
#include "graph/import/import.h"
#include "graph/port_shape.h"
#include "shm/buffer.h"
#include "tests/daemon/process.h"
#include "tests/fuzz/pretend_worker.h"
#include "tests/fuzz/promises.h"
#include "tests/fuzz/script.h"
#include "tests/fuzz/target.h"
#include "tests/support/onnx_text.h"

namespace nnmux::fuzz {
namespace {

using worker::Encode;
using worker::Kind;

// The modules, in the order of Sharing. The last opens a plugin, and the others run a model.
constexpr const char* kModules[] = {"slices", "cores", kOpsBackend};

struct Scene {
  uint8_t module = 0;
  uint8_t shares_memory = 0;  // The lowest bit of each counts.
  uint8_t grows = 0;
  uint8_t wants_profile = 0;
};

// Returns whether it is OK.
bool RequirePassable(const absl::Status& status) {
  const std::string message(status.message());
  Require(Printable(message) == message, Cat("an error is printable: ", Printable(message)));
  Require(!absl::IsCancelled(status) && !absl::IsDeadlineExceeded(status) &&
              !absl::IsUnauthenticated(status) && !absl::IsNotFound(status) &&
              status.raw_code() == static_cast<int>(status.code()),
          "a worker cannot speak of a session or a deadline");
  return status.ok();
}

// Each tensor has an allocation of its own and no larger, so that the sanitizer sees an overrun.
class Run final : public Request {
 public:
  static constexpr size_t kRoom = 64;
  static constexpr size_t kMostBytes = 4096;

  Run(Scene scene, const OpaqueFacts& facts, const std::vector<Shape>& shapes)
      : scene_(scene), facts_(facts) {
    for (size_t index = 0; index < shapes.size(); ++index) {
      inputs.push_back(Allocate(ByteSize(facts.inputs[index].type, shapes[index])));
    }
    while (outputs.size() < facts.outputs.size()) outputs.push_back({Allocate(kRoom), kRoom});
    if (scene.wants_profile % 2 == 1) profile = &steps_;
    ticket_.client = &account_;
    owner = &ticket_;
  }

  bool Execute(const Plan& plan) {
    const std::unique_ptr<Execution> execution = plan.NewExecution();
    const std::shared_future<absl::Status> result = promise_.get_future();
    execution->Start(*this);
    Require(result.wait_for(std::chrono::minutes(1)) == std::future_status::ready, "a run ends");
    if (!RequirePassable(result.get())) return false;
    for (size_t index = 0; index < outputs.size(); ++index) {
      const Output& output = outputs[index];
      const ElementType type = facts_.outputs[index].type;
      Require(CheckShape(type, output.shape).ok() &&
                  ByteSize(type, output.shape) <= output.capacity &&
                  plan.output_shapes()[index].value_or(output.shape) == output.shape,
              "an output fits, and has the shape that was planned");
    }
    for (const StepReport& step : steps_) {
      Require(Printable(step.name) == step.name && Printable(step.op) == step.op &&
                  step.tasks >= 0 && step.calls >= 0 && step.nanoseconds >= 0,
              "a profile can be shown");
    }
    return true;
  }

 private:
  std::byte* Allocate(size_t bytes) {
    if (scene_.shares_memory % 2 == 0) return private_.emplace_back(bytes).data();
    return shared_.emplace_back(CreateBuffer(bytes).value())->bytes().data();
  }
  bool Grow(size_t output, size_t bytes) override {
    if (scene_.grows % 2 == 0 || bytes > kMostBytes) return false;
    outputs.at(output).data = Allocate(bytes);
    outputs[output].capacity = bytes;
    return true;
  }
  std::shared_ptr<const Buffer> BufferAt(const std::byte* address) const override {
    for (const std::shared_ptr<const Buffer>& buffer : shared_) {
      if (buffer->bytes().data() == address) return buffer;
    }
    return nullptr;
  }
  absl::Status ReserveWorkingMemory(size_t bytes) override {
    return bytes <= 1 << 20 ? absl::OkStatus() : OverLimit("over the quota");
  }
  void Complete(absl::Status status) override {
    std::promise<absl::Status>(std::move(promise_)).set_value(std::move(status));
  }

  const Scene scene_;
  const OpaqueFacts& facts_;
  std::vector<std::vector<std::byte>> private_;
  std::vector<std::shared_ptr<const Buffer>> shared_;
  std::vector<StepReport> steps_;
  TimeAccount account_{std::make_shared<TimeAccount>()};
  Ticket ticket_;
  std::promise<absl::Status> promise_;
};

void RequireUsable(const std::vector<Port>& ports) {
  std::set<std::string> names;
  for (const Port& port : ports) {
    Require(CheckPort(port).ok() && port.scale >= 0, "a port can be used");
    Require(!port.name.empty() && names.insert(port.name).second, "a port has a name of its own");
  }
}

// A vendor's model, from its description to a run.
bool TryModel(const Backend& backend, Scene scene) {
  const OpaqueModel model{"rknn"};
  const absl::StatusOr<OpaqueFacts> facts = backend.Describe(model.ToGraph());
  if (!RequirePassable(facts.status())) return false;
  RequireUsable(facts->inputs);
  RequireUsable(facts->outputs);
  const auto verdicts = backend.Supports(model.ToGraph(*facts));
  if (!RequirePassable(verdicts.status())) return false;
  Require(verdicts->size() == 1, "each node has a verdict");
  if (!RequirePassable(verdicts->front())) return false;
  const auto executable = backend.Compile(model.ToGraph(*facts));
  if (!RequirePassable(executable.status())) return false;
  Require((*executable)->weight_bytes() < uint64_t{1} << 40, "weights have a sane size");
  if (!RequirePassable((*executable)->Manage({{"key", "value"}}).status())) return false;

  std::vector<Shape> shapes;
  for (const Port& port : facts->inputs) {
    shapes.push_back(FixedShape(port).value_or(Shape{2}));
    if (ByteSize(port.type, shapes.back()) > Run::kMostBytes) return false;
  }
  const auto plan = (*executable)->Specialize(shapes);
  if (!RequirePassable(plan.status())) return false;
  Require((*plan)->output_shapes().size() == facts->outputs.size(), "each output is planned");
  return Run(scene, *facts, shapes).Execute(**plan);
}

class Finder final : public PluginFinder {
 public:
  explicit Finder(const PluginSet& plugins) : plugins_(plugins) {}
  absl::StatusOr<std::optional<PluginOffer>> Find(const PluginQuery& query) override {
    return plugins_.Resolve(query);
  }

 private:
  const PluginSet& plugins_;
};

// A plugin, from its description to the import of a model that uses it.
bool TryPlugin(OpRegistry& registry) {
  const PluginSet plugins = registry.Check().value();
  const Plugin& plugin = plugins.all().at(0);
  if (!RequirePassable(plugin.facts.get().status())) return false;
  for (const PluginOperator& op : plugin.operators()) {
    std::vector<std::string> texts = op.notes;
    texts.insert(texts.end(), {op.name, op.interface, op.target, op.version, op.problem});
    for (const std::string& text : texts) Require(Printable(text) == text, "claims can be shown");
  }
  if (!plugins.Conflicts(plugin).empty()) return false;
  using namespace testing;
  static const std::string bytes =
      OnnxModel(OnnxInput("x", ElementType::kFloat32, "2,3") + OnnxOutput("y") + OnnxOutput("z") +
                    OnnxNode("Pick", {"x"}, {"y", "z"}, "domain: 'acme'"),
                21, "opset_import { domain: 'acme' version: 1 }");
  Finder finder(plugins);
  const absl::StatusOr<Model> model =
      ImportModel(AsBytes(bytes), nullptr, {ImportMode::kNodes, &finder});
  if (!RequireClear(model.status())) return false;
  RequireUsable(model->outputs);
  return true;
}

std::string SayDevice(size_t module, std::vector<PluginOperator> operators = {}) {
  const DeviceInfo device{DeviceKind::kNpu, "npu", "1.0", static_cast<Sharing>(module), 2,
                          {"note"}};
  return Say({Kind::kOpenModule}, Encode(worker::ModuleFacts{device, std::move(operators)}));
}

// Takes the place of the daemon's log, which gets a line for nearly every input.
FILE* CheckedLog() {
  const auto check = [](void* /*cookie*/, const char* bytes, size_t size) {
    const std::string_view line(bytes, size - 1);
    Require(Printable(line) == line, "a worker cannot forge a line of the log");
    return static_cast<ssize_t>(size);
  };
  FILE* const log = fopencookie(nullptr, "w", {.write = check});
  setvbuf(log, nullptr, _IONBF, 0);
  return log;
}

class Daemon {
 public:
  Daemon() {
    stderr = CheckedLog();
    config_.module_folders = {folder_ / "modules"};
    config_.cache_folder = folder_ / "cache";
    config_.cache_size = 1 << 15;
    config_.idle_timeout = {};
    workers_.Configure(config_);
    for (size_t index = 0; index < std::size(kModules); ++index) {
      folder_.Write(Cat("modules/", kModules[index], ".so"), "");
      folder_.Write(Cat("modules/", kModules[index], ".toml"), "");
      SetWorkersScript(SayDevice(index));
      Require(workers_.Probe(kModules[index]).ok(), "a sound worker is accepted");
    }
    std::filesystem::create_directory(folder_ / "ops");
    Require(registry_.Configure({folder_ / "ops"}).ok(), "there is a folder for plugins");
    folder_.Write("ops/acme.toml", "domain = 'acme'\nshapes.Pick = 'input0; int64 [input0[0]]'");
    fds_ = CountFds();
  }

  // Each input has an owner or a package of its own, so it waits out no other's back-off.
  bool Play(Scene scene) {
    const std::string unique = Cat(++inputs_);
    const std::string module = kModules[scene.module % std::size(kModules)];
    if (module == kOpsBackend) folder_.Write("ops/acme.so", unique);
    const bool is_accepted = module == kOpsBackend
                                 ? TryPlugin(registry_)
                                 : TryModel(*workers_.Open(module, {unique}).value(), scene);
    RequireSoon([] { return !AnyWorkerIsLeft(); }, "an idle worker is ended");
    workers_.Configure(config_);  // That ends any quarantine.
    constexpr int kKeptByLastHosts = 16;
    RequireSoon([&] { return CountFds() <= fds_ + kKeptByLastHosts; }, "no fd is leaked");
    return is_accepted;
  }

 private:
  testing::TempFolder folder_;
  WorkersConfig config_;
  Workers workers_{/*threads=*/1};
  OpRegistry registry_{workers_, [] {}};
  int64_t inputs_ = 0;
  int64_t fds_ = 0;
};

std::string SayRun(worker::Question::For what, uint64_t bytes, std::string_view payload = "") {
  return Say({Line::kRun, static_cast<uint32_t>(what), 0, 0, 0, /*object=*/1, bytes}, payload);
}

// As far as its plan. The second output's shape depends on the data.
std::string SayModel(Scene scene) {
  using Dimensions = std::vector<Dimension>;
  const OpaqueFacts facts{
      {{"x", ElementType::kUint8, Dimensions{{1}, {4}}, 0.5F, 3}, {"", ElementType::kInt64}},
      {{"y", ElementType::kFloat32, Dimensions{{4}}},
       {"z", ElementType::kInt16, Dimensions{{Dimension::kDynamic, "n"}}}},
      {{"author", "test"}}};
  const auto cache = [](Kind kind, std::string_view payload) {
    return Say({.cue = Kind::kCompile, .kind = static_cast<uint32_t>(kind), .value = 3}, payload);
  };
  return Cat(Script(scene), SayDevice(scene.module), Say({Kind::kDescribe}, Encode(facts)),
             Say({Kind::kSupports}, Encode(std::vector<worker::Verdict>(1))),
             cache(Kind::kCachePut, "keyentry"), cache(Kind::kCacheGet, "key"),
             Say({.cue = Kind::kCompile, .value = 1000}),
             Say({Kind::kManage}, Encode(Properties{{"key", "value"}})),
             Say({Kind::kSpecialize}, Encode(worker::PlanFacts{{Shape{4}, std::nullopt}, 256})),
             Say({Kind::kMap}));
}

std::string ShapesOfOutputs(int64_t extent) {
  return Script(worker::RunPort{.rank = 1, .extents = {4}},
                worker::RunPort{.rank = 1, .extents = {extent}});
}

}  // namespace

std::vector<std::string> Seeds() {
  using enum worker::Question::For;
  const std::string profile = Encode(std::vector<StepReport>{{"a", "Add", {{4}}, {{4}}, 1, 1, 99}});
  const PluginOperator pick{
      "acme", "Pick", "native", "cpu", "1", "", {"note"}, 0, {ElementType::kInt32}};
  PluginOperator on_gpu = pick;
  on_gpu.target = "gpu";
  return {
      Cat(SayModel({}), SayRun(kNothing, 0, ShapesOfOutputs(32))),
      Cat(SayModel({.module = 1, .shares_memory = 1}), SayRun(kWorkingMemory, 5000),
          SayRun(kNothing, 0, ShapesOfOutputs(0))),
      Cat(SayModel({.grows = 1, .wants_profile = 1}), SayRun(kOutput, 200),
          SayRun(kProfile, profile.size(), ShapesOfOutputs(100)), SayRun(kNothing, 0, profile)),
      Cat(Script(Scene{.module = 2}), SayDevice(2, {pick, on_gpu})),
  };
}

bool Try(std::string_view input) {
  static Daemon daemon;
  const std::optional<Scene> scene = Take<Scene>(input);
  if (!scene) return false;
  SetWorkersScript(input);
  return daemon.Play(*scene);
}

}  // namespace nnmux::fuzz
