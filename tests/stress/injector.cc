#include "tests/stress/injector.h"

#include <fcntl.h>

namespace nnmux::testing {
namespace {

using inject::Control;

Mapping MapControl(const std::string& file) {
  const UniqueFd fd(open(file.c_str(), O_RDWR | O_CLOEXEC));
  return Mapping::Create(fd.get(), sizeof(Control), Mapping::Access::kShare).value();
}

}  // namespace

void Preload(const std::string& library, std::vector<std::string>& environment) {
  for (std::string& entry : environment) {
    if (!entry.starts_with("LD_PRELOAD=")) continue;
    entry += ":" + library;
    return;
  }
  environment.push_back("LD_PRELOAD=" + library);
  // Otherwise the sanitizer's runtime insists on being the first library.
  const char* const options = std::getenv("ASAN_OPTIONS");
  environment.push_back(
      Cat("ASAN_OPTIONS=", options != nullptr ? options : "", ":verify_asan_link_order=0"));
}

Injector::Injector()
    : file_(folder_.Write("control", std::string(sizeof(Control), '\0'))),
      mapping_(MapControl(file_)),
      control_(*new (mapping_.bytes().data()) Control) {}

Injector& Injector::ForSoak() {
  static Injector injector;
  return injector;
}

std::vector<std::string> Injector::environment() const {
  std::vector<std::string> entries = {Cat(inject::kControlVariable, "=", file_)};
  Preload(NNMUX_INJECT, entries);
  return entries;
}

void Injector::WatchFolder(const std::string& folder) {
  control_.folder[folder.copy(control_.folder, sizeof control_.folder - 1)] = '\0';
}

void Injector::SpareFdsOf(const Process& process) {
  control_.spared_fds.reset();
  for (const auto& fd : std::filesystem::directory_iterator(Cat("/proc/", process.pid(), "/fd"))) {
    control_.spared_fds.set(std::stoi(fd.path().filename()));
  }
}

void Injector::Arm(const inject::Fault& fault) {
  control_.fault = fault;
  control_.count = 0;
  control_.armed = true;
}

bool Injector::Disarm() {
  control_.armed = false;
  return control_.count >= control_.fault.nth;
}

}  // namespace nnmux::testing
