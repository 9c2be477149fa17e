#include "tests/stress/plugin_shelf.h"

#include "tests/stress/node_model.h"

namespace nnmux::testing {

std::string UnrulyPlugin::Model(const std::string& when, const std::string& what) const {
  return NodeModel(name,
                   when.empty() ? "" : Cat("attribute { name: '", when, "' s: '", what, "' }"));
}

void UnrulyPlugin::OrderAtInit(const std::string& what) const { orders->Write(name, what); }

PluginShelf::PluginShelf(size_t count) {
  for (size_t index = 0; index < count; ++index) {
    const std::string copy = plugins_ / ((*this)[index].name + ".so");
    std::filesystem::copy_file(NNMUX_UNRULY, copy);
    std::filesystem::permissions(copy, std::filesystem::perms::owner_all);
  }
}

void PluginShelf::AddTo(SiteOptions& options, std::chrono::milliseconds timeout) const {
  std::string keys = Cat(
      "ops.folder = '", plugins_.path(), "'\n",
      "workers.most = 64\n"
      "backends.ops.devices = ['",
      orders_.path(), "']\n", "backends.ops.environment.UNRULY_ORDERS = '", orders_.path(), "'\n",
      // A sanitizer would turn a segfault into an exit, and an exit into a hunt
      // for leaks.
      "backends.ops.environment.ASAN_OPTIONS = 'handle_segv=0:detect_leaks=0'\n");
  for (const char* phase : {"init", "compile", "run", "release"})
    keys += Cat("backends.ops.", phase, "_timeout = '", timeout.count(), "ms'\n");
  options.config.insert(0, keys);
}

PluginRun::PluginRun(const Client& client, const std::string& model)
    : input_(client.CreateBuffer(2 * sizeof(float))),
      output_(client.CreateBuffer(2 * sizeof(float))),
      binding_(Load(client, model).Bind({Region(input_, {2})}, {Region(output_)})) {}

pid_t PluginRun::RunWell() const {
  float& x = *input_.data<float>();
  x = x < 0 || x > 1000 ? 0 : x + 1;
  binding_.Run();
  EXPECT_EQ(output_.data<float>()[0], x + 1);
  return static_cast<pid_t>(output_.data<float>()[1]);
}

void PluginRun::Provoke() const {
  *input_.data<float>() = -1;
  binding_.Run();
}

}  // namespace nnmux::testing
