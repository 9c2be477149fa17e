// What each of REST's paths does.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/oip/rest/json_messages.h"

namespace nnmux::oip {

struct Reply {
  // With the HTTP status that stands for its code.
  static Reply Of(const absl::Status& error);

  int status = 200;
  Body body;
};

// For the paths that need no credentials. Nothing for the others.
std::optional<Reply> AnswerProbe(const RemoteAccess& access, std::string_view path);

// `path` has been decoded, and has no query. Without a body, the method was GET.
Reply Answer(Protocol& protocol, const Call& call, std::string_view path, std::optional<Body> body);

}  // namespace nnmux::oip
