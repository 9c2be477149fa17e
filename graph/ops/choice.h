// String attributes that name one of a few choices.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "graph/attributes.h"

namespace nnmux {

// `value`, of the attribute `name`, as an enum whose members are in the order of `choices`.
template <typename Enum>
absl::StatusOr<Enum> ParseChoice(std::string_view name, std::string_view value,
                                 std::initializer_list<std::string_view> choices) {
  std::string expected;
  int position = 0;
  for (const std::string_view choice : choices) {
    if (choice == value) return static_cast<Enum>(position);
    expected += Cat(position++ == 0 ? "" : " or ", choice);
  }
  return Invalid("attribute '", name, "' is ", Quoted(value), ", expected ", expected);
}

// The same for an attribute whose default is the first choice.
template <typename Enum>
absl::StatusOr<Enum> ReadChoice(const Attributes& attributes, std::string_view name,
                                std::initializer_list<std::string_view> choices) {
  return ParseChoice<Enum>(name, attributes.String(name, *choices.begin()), choices);
}

}  // namespace nnmux
