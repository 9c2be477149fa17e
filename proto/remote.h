// What both ends of a TCP connection must agree on.
#pragma once

namespace nnmux {

// The metadata entry, or HTTP header, that holds kBearer and then a token.
inline constexpr char kAuthorizationKey[] = "authorization";
inline constexpr char kBearer[] = "Bearer ";

// Trailing metadata on an error that came of the work itself, such as a worker's crash. Without it,
// the fault may be the node's or the network's, and another node may do better.
inline constexpr char kNoRetryKey[] = "nnmux-no-retry";

// Begins the UNAUTHENTICATED error of a call whose session this daemon does not have.
inline constexpr char kNoSuchSession[] = "the token names no open session of ";

// Each end pings a silent connection this often, and gives it up if the answer takes as long again.
inline constexpr int kKeepaliveMs = 10'000;

}  // namespace nnmux
