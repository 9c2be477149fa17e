// The words by which the library tells a daemon that is stopping, and so may be followed by
// another, from one that refuses a run or dismisses a client for a reason that would last.
#pragma once

namespace nnmux {

// Ends the UNAVAILABLE error of work that arrives while the daemon drains.
inline constexpr char kStoppingMessage[] = "the daemon is stopping";

// The ring's farewell once it has drained.
inline constexpr char kStoppedFarewell[] = "it has stopped";

}  // namespace nnmux
