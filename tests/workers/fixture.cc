#include "tests/workers/fixture.h"

#include <fstream>

namespace nnmux::testing {

Client::Client(const Executable& model, Priority of_class)
    : buffers{CreateBuffer(4096, "test-input").value(), CreateBuffer(4096, "test-output").value()},
      execution_(model.Specialize(std::vector<Shape>{{1}}).value()->NewExecution()) {
  inputs = {buffers[0]->bytes().data()};
  outputs = {{buffers[1]->bytes().data(), 4096}};
  priority = of_class;
  ticket.client = &account_;
  owner = &ticket;
}

Client::~Client() {
  if (!result_.valid()) return;
  Cancel();
  result_.wait();
}

void Client::Start(float value) {
  input() = value;
  output() = 0;
  cancelled = false;
  promise_ = {};
  result_ = promise_.get_future();
  execution_->Start(*this);
}

absl::Status Client::Wait() { return result_.get(); }

bool Client::IsDone() const { return result_.wait_for(0s) == std::future_status::ready; }

absl::Status Client::Run(float value) {
  Start(value);
  return Wait();
}

absl::Status Client::RunWell() {
  NNMUX_RETURN_IF_ERROR(Run(41));
  return output() == 42 ? absl::OkStatus() : absl::DataLossError("the answer is wrong");
}

void Client::Cancel() {
  cancelled = true;
  backend->Review();
}

volatile float& Client::input() const {
  return *reinterpret_cast<float*>(buffers[0]->bytes().data());
}

volatile float& Client::output() const {
  return *reinterpret_cast<float*>(buffers[1]->bytes().data());
}

std::shared_ptr<const Buffer> Client::BufferAt(const std::byte* address) const {
  return buffers[address == inputs[0] ? 0 : 1];
}

absl::Status Client::ReserveWorkingMemory(size_t bytes) {
  return bytes <= most_working_bytes ? absl::OkStatus() : OverLimit("over the test's quota");
}

void Client::Complete(absl::Status status) {
  std::promise<absl::Status> finished = std::move(promise_);
  finished.set_value(std::move(status));
}

WorkersTest::WorkersTest() {
  config_.module_folders = {NNMUX_TEST_MODULES};
  config_.cache_folder = folder_ / "cache";
  Configure();
}

std::shared_ptr<const Backend> WorkersTest::Open(const std::string& owner) {
  return backends_.emplace_back(workers_.Open("faulty", {.owner = owner}).value());
}

Graph WorkersTest::ModelOf(Attributes attributes) {
  Graph graph;
  Value* const output = graph.AddValue(ElementType::kFloat32);
  graph.Insert({"test::Act", std::move(attributes)}, {graph.AddInput("x", ElementType::kFloat32)},
               {output});
  graph.AddOutput(output);
  return graph;
}

absl::StatusOr<std::shared_ptr<const Executable>> WorkersTest::Compile(Attributes attributes,
                                                                       const std::string& owner) {
  NNMUX_ASSIGN_OR_RETURN(const auto backend, workers_.Open("faulty", {.owner = owner}));
  return backend->Compile(ModelOf(std::move(attributes)));
}

std::unique_ptr<Client> WorkersTest::Bind(Attributes attributes, const std::string& owner,
                                          Priority priority) {
  auto client = std::make_unique<Client>(*Compile(std::move(attributes), owner).value(), priority);
  client->backend = Open(owner).get();
  return client;
}

absl::Status WorkersTest::Do(const std::string& action, const std::string& owner) {
  return Compile({{"compile", action}}, owner).status();
}

std::string WorkersTest::Ask(const std::string& action, const std::string& owner) {
  const absl::Status answer = Do(action, owner);
  EXPECT_TRUE(absl::IsUnknown(answer)) << answer;
  return std::string(answer.message());
}

BackendReport WorkersTest::Report() {
  for (const BackendReport& report : workers_.Survey(/*probe=*/false)) {
    if (report.name == "faulty") return report;
  }
  throw std::runtime_error("the faulty module is missing");
}

int CountMappings(const std::string& pid, const std::string& part) {
  std::ifstream maps(Cat("/proc/", pid, "/maps"));
  int count = 0;
  for (std::string line; std::getline(maps, line);) count += line.find(part) != std::string::npos;
  return count;
}

}  // namespace nnmux::testing
