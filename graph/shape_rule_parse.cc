// The grammar of shape rules:
//
//   rule    = output {";" output}
//   output  = type [sum] | sum
//   sum     = product {("+" | "-") product}
//   product = factor {("*" | "/" | "%") factor}
//   factor  = "-" factor | primary {"[" (sum | [sum] ":" [sum]) "]"}
//   primary = number | inputN | attribute ["or" factor] | function "(" sum "," sum ")"
//           | "(" sum ")" | "[" [sum {"," sum} [","]] "]"
#include <charconv>
#include <limits>

#include "absl/strings/ascii.h"
#include "graph/shape_rule.h"

namespace nnmux {
namespace {

using Term = ShapeRule::Term;
using enum Term::Kind;

// These bound the stack: a chain of operators makes a tree as deep as it is long.
constexpr size_t kLongestRule = 2000;
constexpr int kMostDepth = 32;

Term Number(int64_t number) { return {kNumber, number}; }

Term Binary(std::string_view name, Term left, Term right) {
  Term term{kBinary, 0, std::string(name)};
  term.operands.push_back(std::move(left));
  term.operands.push_back(std::move(right));
  return term;
}

std::optional<int64_t> WholeNumber(std::string_view digits) {
  int64_t number = 0;
  const char* const last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(digits.data(), last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

ElementType TypeNamed(std::string_view name) {
  for (int number = 1; const auto type = ElementTypeFromNumber(number); ++number) {
    if (Name(*type) == name && SizeOf(*type) != 0) return *type;
  }
  return ElementType::kUndefined;
}

// The first error sticks, and ends the text.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  absl::StatusOr<std::vector<ShapeRule::Output>> Outputs() {
    std::vector<ShapeRule::Output> outputs;
    while (!Next().empty()) {
      ShapeRule::Output& output = outputs.emplace_back();
      output.type = TypeNamed(Next());
      const bool has_type = output.type != ElementType::kUndefined && Take(Next());
      if (!has_type || (!Next().empty() && Next() != ";")) output.shape = Sum();
      if (!Next().empty() && !Take(";")) Fail("an operator, or ';' before the next output");
    }
    NNMUX_RETURN_IF_ERROR(status_);
    return outputs;
  }

 private:
  static bool IsInWord(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }

  // A word or one other character; empty at the end.
  std::string_view Next() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
    size_t length = 0;
    while (length < rest_.size() && IsInWord(rest_[length])) ++length;
    return rest_.substr(0, std::max<size_t>(length, 1));
  }

  bool Take(std::string_view token) {
    if (Next() != token) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Fail(Cat("'", token, "'"));
  }

  Term Fail(std::string_view expected) {
    status_.Update(
        Invalid("expected ", expected, " at ", rest_.empty() ? "the end" : Quoted(rest_)));
    rest_ = {};
    return {};
  }

  Term Sum() {
    Term sum = Product();
    for (std::string_view sign; sign = Next(), Take("+") || Take("-");)
      sum = Binary(sign, std::move(sum), Product());
    return sum;
  }

  Term Product() {
    Term product = Factor();
    for (std::string_view sign; sign = Next(), Take("*") || Take("/") || Take("%");)
      product = Binary(sign, std::move(product), Factor());
    return product;
  }

  Term Factor() {
    if (depth_ == kMostDepth) return Fail("less nesting");
    ++depth_;
    Term factor = Take("-") ? Binary("-", Number(0), Factor()) : Primary();
    while (Take("[")) factor = Subscript(std::move(factor));
    --depth_;
    return factor;
  }

  Term Subscript(Term list) {
    Term term{kIndex};
    term.operands.push_back(std::move(list));
    term.operands.push_back(Next() == ":" ? Number(0) : Sum());
    if (Take(":")) {
      term.kind = kSlice;
      term.operands.push_back(Next() == "]" ? Number(std::numeric_limits<int64_t>::max()) : Sum());
    }
    Expect("]");
    return term;
  }

  Term Primary() {
    if (Take("(")) {
      Term inner = Sum();
      Expect(")");
      return inner;
    }
    if (Take("[")) return List();
    const std::string_view word = Next();
    if (word.empty() || !IsInWord(word[0]))
      return Fail("a number, an input such as input0, or an attribute's name");
    if (absl::ascii_isdigit(word[0]) || word[0] == '.') {
      const std::optional<int64_t> number = WholeNumber(word);
      return number && Take(word) ? Number(*number) : Fail("a whole number below 2^63");
    }
    const bool is_function = word == "ceil_div" || word == "min" || word == "max";
    Take(word);
    if (Next() == "(") return is_function ? Call(word) : Fail("one of ceil_div, min and max");
    if (word.starts_with("input")) {
      if (const std::optional<int64_t> index = WholeNumber(word.substr(5))) return {kInput, *index};
    }
    Term attribute{kAttribute, 0, std::string(word)};
    if (Take("or")) attribute.operands.push_back(Factor());
    return attribute;
  }

  Term List() {
    Term list{kList};
    while (status_.ok() && !Take("]")) {
      list.operands.push_back(Sum());
      if (Next() != "]" && !Take(",")) Fail("',' or ']'");
    }
    return list;
  }

  Term Call(std::string_view function) {
    Expect("(");
    Term left = Sum();
    Expect(",");
    Term call = Binary(function, std::move(left), Sum());
    Expect(")");
    return call;
  }

  std::string_view rest_;
  int depth_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<ShapeRule> ShapeRule::Parse(std::string_view text) {
  if (text.size() > kLongestRule)
    return OverLimit("the rule has ", text.size(), " characters, over the limit of ", kLongestRule);
  ShapeRule rule;
  NNMUX_ASSIGN_OR_RETURN(rule.outputs_, Parser(text).Outputs());
  return rule;
}

}  // namespace nnmux
