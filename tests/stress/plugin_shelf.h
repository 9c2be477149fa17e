// Copies of the plugin in unruly/. Each has a worker of its own.
#pragma once

#include "tests/stress/site.h"

namespace nnmux::testing {

// One copy.
struct UnrulyPlugin {
  // `when` is "load", "run" or "unload". With none, the model behaves.
  std::string Model(const std::string& when = "", const std::string& what = "") const;
  // For the next worker that opens it.
  void OrderAtInit(const std::string& what) const;

  const TempFolder* orders;
  std::string name;
};

class PluginShelf {
 public:
  explicit PluginShelf(size_t count);

  // A worker counts as hung after `timeout`.
  void AddTo(SiteOptions& options, std::chrono::milliseconds timeout) const;
  UnrulyPlugin operator[](size_t index) const { return {&orders_, Cat("Unruly", index)}; }

 private:
  const TempFolder plugins_;
  const TempFolder orders_;
};

// A plugin's model, loaded and bound.
class PluginRun {
 public:
  PluginRun(const Client& client, const std::string& model);

  // Checks the answer, and returns the worker that gave it.
  pid_t RunWell() const;
  void Provoke() const;

 private:
  api::Buffer input_;
  api::Buffer output_;
  api::Binding binding_;
};

}  // namespace nnmux::testing
