#pragma once

#include <cerrno>

#include "backends/nnstreamer/model_folder.h"

namespace nnmux::nnstreamer {

// The meaning of a sub-plugin's negative result: "what failed: Invalid argument (-22)".
absl::Status FailureOf(std::string_view what, int result);

// One open instance of a sub-plugin, behind one face for both versions of the API. Methods that
// return an int give the sub-plugin's own result: 0, -ENOENT if it has no such function, or an
// error. The caller holds the folder's mutex.
class SubPlugin {
 public:
  // `folder` outlives it.
  static absl::StatusOr<std::unique_ptr<SubPlugin>> Open(const nns_framework& framework,
                                                         const Settings& settings,
                                                         const ModelFolder& folder);
  SubPlugin(const SubPlugin&) = delete;
  ~SubPlugin();

  bool is_v1() const { return NNS_API_OF(&framework_) == NNS_API_V1; }
  const nns_framework_info& info() const { return info_; }
  nns_properties& properties() { return properties_; }

  // Either is left blank if the sub-plugin does not say.
  void GetTensors(nns_tensors_info& inputs, nns_tensors_info& outputs);
  int SetInputs(nns_tensors_info& inputs, nns_tensors_info& outputs);
  // Puts the tensors that were agreed on into the properties.
  void Publish(const TensorSpecs& inputs, const TensorSpecs& outputs);

  int Invoke(const nns_memory* inputs, nns_memory* outputs);
  // Of the next Invoke(). If so, and that succeeds, each output must go to Destroy().
  bool AllocatesOutputs();
  void Destroy(void* output);

  // Events. The properties change only if the sub-plugin returns 0.
  int Reload(const std::vector<std::string>& models);
  int SetCustom(const std::string& custom);
  int SetAccelerator(const std::string& accelerator);
  int SetLayouts(bool of_inputs, const std::vector<uint32_t>& layouts);
  int Suspend() { return Send(NNS_SUSPEND, {}); }
  int Resume() { return Send(NNS_RESUME, {}); }

  bool IsAvailable(nns_hw hw);
  // NNStreamer falls back to "auto" in silence where this fails.
  absl::Status CheckAccelerator(const std::string& accelerator);
  absl::Status CheckModels(const std::vector<std::string>& models) const;

 private:
  // The properties' list of files. Moving it keeps the pointers valid.
  struct Paths {
    std::vector<std::string> paths;
    std::vector<const char*> pointers;
  };

  SubPlugin(const nns_framework& framework, const Settings& settings, const ModelFolder& folder);

  int Describe();
  int Send(int kind, nns_event event);
  Paths PathsOf(const std::vector<std::string>& models) const;
  std::vector<nns_hw> Resolve(const std::string& accelerator) const;
  void PointAtMembers();

  const nns_framework& framework_;
  const ModelFolder& folder_;
  nns_framework_info info_{};
  void* state_ = nullptr;
  nns_properties properties_{};
  // What the properties point at.
  std::string name_;
  Paths files_;
  std::optional<std::string> custom_;
  std::optional<std::string> accelerator_;
  std::vector<nns_hw> hw_;
  std::string shared_key_;
};

// As much as the settings say of each tensor.
TensorSpecs DeclaredTensors(const SideSettings& side, size_t count);

}  // namespace nnmux::nnstreamer
