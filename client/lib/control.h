// The library's gRPC calls, in plain types, so that their callers need no protobuf.
#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shape.h"
#include "base/unique_fd.h"
#include "client/lib/endpoint.h"
#include "client/lib/frame_spec.h"
#include "client/lib/model_info.h"

namespace nnmux::client {

using Handle = uint64_t;

// A model by its handle, or a named one without a session.
struct ModelKey {
  ModelKey(Handle held) : handle(held) {}  // NOLINT(google-explicit-constructor)
  explicit ModelKey(std::string named) : name(std::move(named)) {}

  Handle handle = 0;
  std::string name;
};

// What the application says of a tensor. The daemon checks it.
struct TensorSpec {
  bool operator==(const TensorSpec&) const = default;

  std::string name;
  int32_t type = 0;
  Shape shape;
  std::optional<FrameSpec> frame = {};
  std::vector<int64_t> strides = {};
};

struct Inputs {
  std::vector<TensorSpec> specs;
  std::vector<std::span<const std::byte>> data;
};

struct RegionSpec {
  TensorSpec tensor;
  Handle buffer = 0;
  size_t offset = 0;
  size_t size = 0;
  std::array<Handle, NNMUX_MAX_PLANES> plane_buffers = {};
};

// Where and how a model is run.
struct Route {
  Handle stream = 0;
  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
};

struct FeedbackSpec {
  std::string output;
  std::string input;
  Shape shape;
};

struct StreamSpec {
  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
  int64_t period_ns = 0;
  bool newest_wins = false;
  uint32_t queue_limit = 0;
  std::vector<FeedbackSpec> feedback;
};

struct PlannedOutput {
  bool operator==(const PlannedOutput&) const = default;

  ElementType type;
  std::optional<Shape> shape;  // Empty if it depends on the data.
  std::string name;
};

struct Planned {
  std::vector<size_t> input_bytes;     // In the order given.
  std::vector<PlannedOutput> outputs;  // In the model's order.
  std::vector<FrameMapping> mappings = {};
};

struct Bound {
  Handle binding;
  std::vector<PlannedOutput> outputs;
  nnmux_priority priority;
  std::vector<FrameMapping> mappings;
};

struct Output {
  ElementType type;
  Shape shape;
  std::string data;
  std::string name;
};

struct Answer {
  std::vector<Output> outputs;
  nnmux_times times = {};  // Without the overhead, which only the outermost call knows.
  std::vector<FrameMapping> mappings = {};
};

struct LoadSpec {
  std::string device;
  std::string label;
  // One of these two.
  std::string name;
  Handle file = 0;
  // Sends an external weights file through the fd channel.
  std::function<absl::StatusOr<Handle>(const std::string& location)> send_file;
  // To a remote daemon, these go in place of the last two. A result lasts until the next.
  std::span<const std::byte> bytes = {};
  std::function<absl::StatusOr<std::span<const std::byte>>(const std::string& location)> read_file =
      {};
};

struct Loaded {
  Handle model;
  std::unique_ptr<ModelInfo> info;
  bool stateful = false;
};

// Lets one thread give up another's call. Thread-safe.
class Interruption {
 public:
  void Request();
  bool requested() const;
  // `stop` is called if it has been requested, or is before the next Arm(). It may be null.
  void Arm(std::function<void()> stop);

 private:
  mutable std::mutex mutex_;
  bool requested_ = false;
  std::function<void()> stop_;
};

// Whether a remote call failed for want of a node to take it, so that another node may do better.
bool IsNodeFault(const absl::Status& status);

// Thread-safe. Each call blocks until the daemon answers or goes.
class Control {
 public:
  // Starts gRPC's threads.
  Control(UniqueFd connection, std::string token);
  // With no session, until OpenSession().
  explicit Control(Line line);
  ~Control();

  // Before any other call. The session lasts as long as this, and has a thread.
  absl::Status OpenSession(std::chrono::steady_clock::time_point deadline);
  bool HasLostSession() const;

  absl::StatusOr<Loaded> Describe(const std::string& name);
  absl::StatusOr<Loaded> Load(const LoadSpec& spec);
  absl::StatusOr<Planned> Plan(const ModelKey& model, std::span<const TensorSpec> inputs,
                               Handle stream = 0);
  absl::StatusOr<Bound> Bind(Handle model, std::span<const RegionSpec> inputs,
                             std::span<const RegionSpec> outputs, Route route = {});
  absl::StatusOr<Answer> Infer(const ModelKey& model, const Inputs& inputs, Route route = {},
                               int64_t deadline_ns = 0, Interruption* interruption = nullptr);
  absl::StatusOr<Handle> OpenStream(Handle model, const StreamSpec& spec);
  absl::StatusOr<nnmux_stream_stats> GetStream(Handle stream);
  absl::Status ResetStream(Handle stream);
  absl::StatusOr<std::string> Explain(const ModelKey& model, const Inputs& inputs, uint32_t runs);
  absl::StatusOr<std::string> GetStatus();
  absl::StatusOr<std::string> GetMetrics();
  absl::StatusOr<std::string> Trace(uint32_t milliseconds);
  absl::StatusOr<std::string> ManageModels(const std::string& action, const std::string& name);
  absl::StatusOr<std::string> ManageOps(const std::string& action, const std::string& name,
                                        const nnmux_plugin_upload& upload);
  absl::Status Release(Handle handle);

 private:
  struct Stub;
  class HeldSession;

  std::unique_ptr<Stub> stub_;
  std::unique_ptr<HeldSession> held_session_;
};

}  // namespace nnmux::client
