// What both ends of nnmux.v1 must agree on beyond its schema.
#pragma once

namespace nnmux {

// The metadata key of a call's session token.
inline constexpr char kSessionKey[] = "nnmux-session";

// The largest gRPC message, and so the most that one call's inline inputs or outputs can total.
inline constexpr int kMaxMessageBytes = 256 << 20;

}  // namespace nnmux
