#include <algorithm>
#include <cstdio>
#include <map>
#include <thread>

#include "client/cli/management.h"
#include "client/cli/monitor.h"
#include "client/cli/print.h"
#include "client/cli/screen.h"
#include "client/cli/top_layout.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

using Clock = std::chrono::steady_clock;

// What happened between two readings of one row. `capacity_us` is the device time there was.
Json Change(const Json& before, const Json& after, double interval_us, double capacity_us) {
  const auto growth = [&](const char* field) {
    return std::max<int64_t>(after.at(field).get<int64_t>() - before.value(field, int64_t{0}), 0);
  };
  const auto per = [&](const char* field, double divisor) {
    return divisor > 0 ? Json(static_cast<double>(growth(field)) / divisor) : Json();
  };
  const auto runs = static_cast<double>(growth("runs"));
  return {{"runs_per_second", per("runs", interval_us / 1e6)},
          {"wait_us", per("wait_us", runs)},
          {"run_us", per("busy_us", runs)},
          {"busy", per("device_us", capacity_us)},
          {"misses", growth("misses")},
          {"drops", growth("drops")},
          {"errors", growth("errors")}};
}

// Gives each row of `after` an "interval": null if the row's earlier totals are not known.
void AddChanges(const Json& before, Json& after) {
  const double interval_us =
      after.at("uptime_us").get<double>() - before.at("uptime_us").get<double>();
  after["interval_us"] = interval_us;
  std::map<std::string, double> cores;
  double all_cores = 0;
  for (const Json& device : after.at("devices")) {
    const std::string name = device.at("name");
    cores[name] = device.at("cores");
    // A list, for models that are split, has the cores of its members over again.
    if (name.find(',') == std::string::npos) all_cores += cores[name];
  }

  for (const auto& [list, key] : std::map<std::string, std::string>{
           {"clients", "id"}, {"models", "id"}, {"tenants", "name"}, {"devices", "name"}}) {
    std::map<std::string, const Json*> earlier;
    for (const Json& row : before.at(list)) earlier[Text(row.at(key))] = &row;
    for (Json& row : after.at(list)) {
      const double capacity_us = interval_us * (list == "devices"  ? cores[row.at("name")]
                                                : list == "models" ? cores[row.at("device")]
                                                                   : all_cores);
      const Json* old = earlier[Text(row.at(key))];
      // A client begins at nothing, but a model or a tenant can come back with old totals.
      if (old == nullptr && list != "clients") {
        row["interval"] = nullptr;
        continue;
      }
      row["interval"] = Change(old ? *old : Json::object(), row, interval_us, capacity_us);
      if (list != "devices") continue;
      for (auto& [name, totals] : row.at("classes").items()) {
        totals["interval"] = Change(old->at("classes").at(name), totals, interval_us, capacity_us);
      }
    }
  }
}

// Reads the daemon's status at a steady pace.
class Sampler {
 public:
  explicit Sampler(double seconds)
      : interval_(
            std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds))) {}

  const Json& latest() const { return latest_; }
  Clock::time_point due() const { return taken_ + interval_; }
  void Take() {
    taken_ = Clock::now();
    Json status = Json::parse(client_.Status());
    AddChanges(latest_, status);
    latest_ = std::move(status);
  }

 private:
  const Clock::duration interval_;
  const Client client_ = ConnectWithWidestView();
  Json latest_ = Json::parse(client_.Status());
  Clock::time_point taken_ = Clock::now();
};

void Watch(Sampler& sampler, Screen& screen) {
  while (true) {
    screen.Show(LayOutTop(sampler.latest(), screen.width(), screen.height()));
    const Screen::Event event = screen.Wait(sampler.due());
    if (event == Screen::Event::kQuit) return;
    if (event == Screen::Event::kTimeUp) sampler.Take();
  }
}

absl::Status PrintReports(Sampler& sampler, uint32_t count, bool json) {
  for (uint64_t report = 0; count == 0 || report < count; ++report) {
    std::this_thread::sleep_until(sampler.due());
    sampler.Take();
    if (json) {
      PrintJson(sampler.latest());
    } else {
      if (report > 0) PrintLine("");
      for (const auto& line : LayOutTop(sampler.latest(), SIZE_MAX, SIZE_MAX)) PrintLine(line);
    }
    if (std::fflush(stdout) != 0) return ErrnoStatus("cannot write to standard output");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Top(const TopOptions& options) {
  Sampler sampler(options.interval);
  const std::unique_ptr<Screen> screen = options.json || options.count ? nullptr : Screen::Open();
  if (screen == nullptr) return PrintReports(sampler, options.count.value_or(1), options.json);
  Watch(sampler, *screen);
  return absl::OkStatus();
}

}  // namespace nnmux::cli
