#include <map>

#include "base/status.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/doctor/trial_run.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

Json StatusOf(const Client& client) { return Json::parse(client.Status()); }

// A daemon of an earlier release may lack the list.
Json ListIn(const Json& status, const char* key) { return status.value(key, Json::array()); }

Finding Failed(std::string check, const Error& error) {
  return {std::move(check), Verdict::kFault, error.what(),
          error.code() == NNMUX_RESOURCE_EXHAUSTED
              ? "free what other clients hold (nnmux status), or raise that limit in the daemon's "
                "configuration"
              : kReadTheLog};
}

void CheckVersion(const Client& client, Findings& findings) {
  const Json status = StatusOf(client);
  const std::string version = status.at("version");
  const std::string daemon = Cat("nnmuxd ", version, " (pid ", Text(status.at("pid")), ")");
  if (version == nnmux_version()) {
    findings.push_back({"version", Verdict::kOk, Cat(daemon, " and the library agree")});
    return;
  }
  findings.push_back(
      {"version", Verdict::kNote,
       Cat(daemon, " and the library, ", nnmux_version(), ", differ, but speak one protocol"),
       "after an upgrade: sudo systemctl restart nnmux.service"});
}

void CheckRun(const Client& client, Findings& findings) {
  TryRun(client, "cpu", NNMUX_DEFAULT_PRIORITY);
  const Json status = StatusOf(client);
  findings.push_back({"run", Verdict::kOk,
                      Cat("a model gave the right answer on the CPU (", Text(status.at("simd")),
                          ", threads: ", Text(status.at("threads")), ")")});
}

Finding JudgeFifo(const Json& cpu) {
  if (cpu.at("fifo")) return {"realtime", Verdict::kOk, "realtime work runs under SCHED_FIFO"};
  const std::string error = cpu.at("fifo_error");
  return {"realtime", Verdict::kNote,
          Cat("other processes can delay realtime work: ",
              error.empty() ? "SCHED_FIFO is turned off" : error),
          error.empty() ? "set cpu.realtime_priority in the daemon's configuration"
                        : "give the daemon LimitRTPRIO=99 or CAP_SYS_NICE"};
}

void CheckRealtime(const Client& client, Findings& findings) {
  findings.push_back(JudgeFifo(StatusOf(client).at("devices").at(0)));
  try {
    TryRun(client, "cpu", NNMUX_REALTIME);
    findings.push_back({"realtime", Verdict::kOk, "this user may ask for it"});
  } catch (const Error& error) {
    if (error.code() != NNMUX_PERMISSION_DENIED) throw;
    // The daemon's message has the remedy.
    findings.push_back({"realtime", Verdict::kNote, error.what()});
  }
}

void CheckAllocators(const Client& client, Findings& findings) {
  // First, as the daemon tries its devices only when a buffer is wanted.
  try {
    const Buffer buffer = client.AllocateBuffer(1);
    BufferAccess(buffer, NNMUX_READ_WRITE).End();
    findings.push_back(
        buffer.is_dma_buf()
            ? Finding{"allocators", Verdict::kOk, "the daemon gave this user a dma-buf"}
            : Finding{"allocators", Verdict::kNote,
                      "the daemon gives memfds, which a camera or GPU cannot import"});
  } catch (const Error& error) {
    findings.push_back(Failed("allocators", error));
  }
  // Once one is in use, those after it need no mending.
  bool is_served = false;
  for (const Json& allocator : ListIn(StatusOf(client), "allocators")) {
    const std::string state = allocator.at("state");
    const std::string device = allocator.at("device");
    const std::string reason = allocator.at("reason");
    const bool is_missed = state == "unavailable" && !is_served;
    findings.push_back(
        {Cat("allocator ", Text(allocator.at("name"))), is_missed ? Verdict::kNote : Verdict::kOk,
         Cat(state, device.empty() || reason.starts_with(device) ? "" : Cat(" (", device, ")"),
             reason.empty() ? "" : ": ", reason),
         is_missed ? Text(allocator.at("fix")) : ""});
    is_served |= state == "used";
  }
}

// `failure` is that of a trial run, which has also made the daemon probe the backend.
Finding JudgeBackend(const Json& backend, const std::optional<Error>& failure) {
  const std::string check = Cat("backend ", Text(backend.at("name")));
  const std::string state = backend.at("state");
  if (state == "absent")
    return {check, Verdict::kNote, Cat("absent: ", Text(backend.at("reason")))};
  if (state == "failed") return {check, Verdict::kFault, Text(backend.at("reason")), kReadTheLog};
  // A backend need not take the trial's model, nor this user's models.
  if (failure && failure->code() != NNMUX_UNSUPPORTED &&
      failure->code() != NNMUX_PERMISSION_DENIED) {
    return Failed(check, *failure);
  }
  const std::string sandbox = backend.at("sandbox");
  Finding finding = {check, failure ? Verdict::kNote : Verdict::kOk,
                     Cat(Text(backend.at("device")), ": ",
                         failure ? failure->what() : "a model gave the right answer",
                         sandbox.empty() ? "" : "; sandbox: ", sandbox)};
  for (const Json& note : ListIn(backend, "notes")) finding.detail += Cat("; ", Text(note));
  if (backend.at("restarts") != 0) {
    finding.verdict = Verdict::kNote;
    finding.detail += Cat("; workers lost: ", Text(backend.at("restarts")),
                          ", the last to: ", Text(backend.at("last_fault")));
  }
  if (sandbox == "none") {
    finding.verdict = Verdict::kNote;
    finding.fix =
        "its driver can reach the daemon's files: set workers.sandbox to auto in the daemon's "
        "configuration, on a kernel with Landlock or user namespaces";
  }
  return finding;
}

// The one that runs plugins takes no other model, and is checked through them.
Json BackendsOf(const Client& client) {
  Json backends = Json::array();
  for (const Json& backend : ListIn(StatusOf(client), "backends")) {
    if (backend.at("name") != "ops") backends.push_back(backend);
  }
  return backends;
}

void CheckBackends(const Client& client, Findings& findings) {
  std::map<std::string, std::optional<Error>> failures;
  for (const Json& backend : BackendsOf(client)) {
    const std::string name = backend.at("name");
    try {
      TryRun(client, name, NNMUX_DEFAULT_PRIORITY);
    } catch (const Error& error) {
      failures[name] = error;
    }
  }
  const Json backends = BackendsOf(client);
  for (const Json& backend : backends) {
    findings.push_back(JudgeBackend(backend, failures[backend.at("name")]));
  }
  if (backends.empty()) {
    findings.push_back({"backends", Verdict::kNote, "none is installed; models run on the CPU"});
  }
}

}  // namespace

void CheckDaemon(const Client& client, Findings& findings) {
  const std::pair<const char*, void (*)(const Client&, Findings&)> checks[] = {
      {"version", CheckVersion},       {"run", CheckRun},           {"realtime", CheckRealtime},
      {"allocators", CheckAllocators}, {"backends", CheckBackends}, {"plugins", CheckPlugins}};
  for (const auto& [name, check] : checks) {
    try {
      check(client, findings);
    } catch (const Error& error) {
      // An anonymous client may load no model, and the other checks would need one too.
      if (check == CheckRun && error.code() == NNMUX_PERMISSION_DENIED) {
        findings.push_back({name, Verdict::kNote, Cat("no more was checked: ", error.what())});
        return;
      }
      findings.push_back(Failed(name, error));
      // The other checks would only say the same.
      if (error.code() == NNMUX_UNAVAILABLE) return;
    } catch (const Json::exception& error) {
      findings.push_back({name, Verdict::kFault,
                          Cat("cannot read the daemon's status: ", error.what()),
                          "install one release of the daemon and the command"});
    }
  }
}

}  // namespace nnmux::cli
