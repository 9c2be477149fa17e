#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/management.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

// For an administrator the daemon opens each anew. Others get what it found the last time.
Json Examine(const Client& client) {
  std::optional<Client> administrator;
  try {
    administrator = ConnectAsAdministrator();
  } catch (const Error&) {
    return Json::parse(client.ManageOps("list"));
  }
  return Json::parse(administrator->ManageOps("check"));
}

Finding Judge(const Json& plugin) {
  const std::string name = plugin.at("name");
  const std::string check = Cat("plugin ", name);
  if (const Json& errors = plugin.at("errors"); !errors.empty()) {
    return {check, Verdict::kFault, absl::StrJoin(errors.get<std::vector<std::string>>(), "; "),
            Cat("mend it and add it again, or: nnmux op remove ", name)};
  }
  if (!plugin.value("in_use", true)) {
    return {check, Verdict::kNote, "it opens, but the daemon has not taken these files",
            "reload the daemon: sudo systemctl reload nnmux.service, or SIGHUP"};
  }
  if (plugin.at("state") == "opening") return {check, Verdict::kNote, "it is still being opened"};
  if (!plugin.at("for").is_null())
    return {check, Verdict::kOk, Cat("stored unopened, for ", Text(plugin.at("for")))};

  std::vector<std::string> targets;
  Verdict verdict = Verdict::kOk;
  for (const Json& op : plugin.at("operators")) {
    targets.push_back(Cat(Text(op.at("name")), " on ", Text(op.at("target"))));
    if (op.at("problem").is_null()) continue;
    targets.back() += Cat(" cannot run here: ", Text(op.at("problem")));
    verdict = Verdict::kNote;
  }
  return {check, verdict, absl::StrJoin(targets, "; ")};
}

}  // namespace

void CheckPlugins(const Client& client, Findings& findings) {
  Json report;
  try {
    report = Examine(client);
  } catch (const Error& error) {
    // A daemon of an earlier release has no such call.
    if (error.code() != NNMUX_UNSUPPORTED) throw;
    return;
  }
  for (const Json& plugin : report.at("plugins")) findings.push_back(Judge(plugin));
}

}  // namespace nnmux::cli
