#pragma once

#include <thread>

#include "backends/nnstreamer/negotiation.h"
#include "backends/nnstreamer/runtime.h"
#include "backends/nnstreamer/statistics.h"
#include "exec/semaphore.h"

namespace nnmux::nnstreamer {

// A named model's sub-plugin over its whole life: opened, changed, suspended and woken.
// Thread-safe. Like a tensor_filter element, it does one thing at a time.
class Filter {
 public:
  // The open sub-plugin, for the length of a call to Use().
  struct Awake {
    SubPlugin& plugin;
    const Agreement& agreement;
    Statistics& statistics;
  };

  static absl::StatusOr<std::unique_ptr<Filter>> Open(const Runtime& runtime,
                                                      const OpaqueModel& model);
  ~Filter();

  // None of these changes.
  const Runtime& runtime() const { return runtime_; }
  const OpaqueFacts& ports() const { return first_.ports; }
  const SideSettings& declared_inputs() const { return declared_inputs_; }
  uint32_t input_format() const { return declared_inputs_.format; }
  uint32_t output_format() const { return output_format_; }
  bool is_dynamic() const { return is_dynamic_; }
  bool copies_inputs() const { return copies_inputs_; }
  size_t file_bytes() const { return folder_->bytes(); }
  const std::string& framework_name() const { return framework_name_; }

  // Calls `work` once the sub-plugin is awake and expects `inputs`.
  absl::Status Use(const TensorSpecs& inputs, absl::FunctionRef<absl::Status(Awake)> work);

  // As Executable::Manage(). It applies all the changes or none.
  absl::StatusOr<Properties> Manage(const Properties& changes);

 private:
  Filter(const Runtime& runtime, const nns_framework& framework, Settings settings,
         std::shared_ptr<ModelFolder> folder);

  // The caller of these holds the folder's mutex.
  absl::Status Wake();
  absl::Status Reopen();
  absl::Status Agree();
  void Close();
  void Suspend();
  void NoteUse();
  absl::Status Change(const Properties& changes);
  // False if the sub-plugin has no handler for it.
  absl::StatusOr<bool> SendChange(const std::string& key, const Settings& wanted);
  // What only an open sub-plugin can tell.
  void Inspect();
  Properties Report() const;

  void SuspendWhenIdle();

  const Runtime& runtime_;
  const nns_framework& framework_;
  const std::shared_ptr<ModelFolder> folder_;
  const std::string framework_name_;
  const SideSettings declared_inputs_;
  const uint32_t output_format_;
  const bool is_dynamic_;
  const bool copies_inputs_;
  Negotiated first_;

  Settings settings_;
  std::unique_ptr<SubPlugin> plugin_;  // Null while it is closed.
  bool is_suspended_ = false;
  Agreement agreement_;
  Statistics statistics_;
  Properties inspected_;

  int64_t last_use_ns_ = 0;
  bool is_timing_ = false;
  bool is_ending_ = false;
  Semaphore timer_changed_;
  std::thread timer_;  // Only once the model has a `suspend` time.
};

}  // namespace nnmux::nnstreamer
