// Workers that say what a script tells them to. Each is a thread of this process, which starts
// where the daemon would spawn a program, through the linker's --wrap.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backends/worker/protocol.h"

namespace nnmux::fuzz {

// What a worker does at one turn. In a script, `size` bytes of payload follow it.
struct Line {
  // A run's turns have this for a cue. No call has it.
  static constexpr worker::Kind kRun = worker::Kind::kReply;

  enum Flags : uint16_t {
    kNoPayload = 1,
    kUnsealedPayload = 2,
    kPayloadIsText = 4,  // The message's, or the record's.
    kOtherCall = 8,
    kPrints = 16,  // The payload goes to its standard output too.
    kHangsUp = 32,
    kDamagesRecord = 64,
  };

  worker::Kind cue{};  // The call that it answers.
  // A call is answered with its lines up to the first kReply. For a run, it is a Question::For, and
  // the payload goes over the outputs' RunPorts, or into the room just granted for a profile.
  uint32_t kind = static_cast<uint32_t>(worker::Kind::kReply);
  int32_t code = 0;
  uint16_t flags = 0;
  uint16_t size = 0;
  uint64_t object = 0;  // For a run, the output that it asks about.
  uint64_t value = 0;   // For a run, the bytes that it asks for, or else its message's size.
};

std::string Say(Line line, std::string_view payload = "");

// For the workers that start from now on. A call that has no line left gets an empty reply. What
// comes before a module is opened is answered soundly, since no foreign code has run by then.
void SetWorkersScript(std::string_view script);
bool AnyWorkerIsLeft();

}  // namespace nnmux::fuzz
