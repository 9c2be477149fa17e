#include <algorithm>
#include <cstdio>

#include "client/cli/commands.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

std::string NameOf(Verdict verdict) {
  return verdict == Verdict::kOk ? "ok" : verdict == Verdict::kNote ? "note" : "fault";
}

void PrintForScripts(const Findings& findings, int64_t faults) {
  Json checks = Json::array();
  for (const Finding& finding : findings) {
    checks.push_back({{"check", Printable(finding.check)},
                      {"verdict", NameOf(finding.verdict)},
                      {"detail", Printable(finding.detail)},
                      {"fix", finding.fix.empty() ? Json() : Json(Printable(finding.fix))}});
  }
  PrintJson({{"faults", faults}, {"checks", std::move(checks)}});
}

void PrintForPeople(const Findings& findings) {
  Table rows;
  for (const Finding& finding : findings) {
    rows.push_back({finding.verdict == Verdict::kFault ? "FAULT" : NameOf(finding.verdict),
                    finding.check, finding.detail});
    if (!finding.fix.empty()) rows.push_back({"", "", "fix: " + finding.fix});
  }
  PrintTable(rows, "lll");
}

}  // namespace

absl::Status Doctor(bool json) {
  Findings findings;
  if (const std::optional<Client> client = CheckSocket(findings)) {
    CheckDaemon(*client, findings);
  } else {
    findings.push_back(
        {"daemon", Verdict::kNote, "its version, runs, allocators and backends were not checked"});
  }
  CheckDevices(findings);
  return Report(findings, json);
}

absl::Status Report(const Findings& findings, bool json) {
  const int64_t faults = std::count_if(findings.begin(), findings.end(), [](const Finding& found) {
    return found.verdict == Verdict::kFault;
  });
  json ? PrintForScripts(findings, faults) : PrintForPeople(findings);
  if (faults == 0) return absl::OkStatus();
  std::fflush(stdout);
  return absl::FailedPreconditionError(Cat("found ", faults, faults == 1 ? " fault" : " faults"));
}

}  // namespace nnmux::cli
