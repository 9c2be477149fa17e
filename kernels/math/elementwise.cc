// The one kernel for element-wise nodes, single or fused. It runs a short list of functions on one
// block after another, so intermediate results stay in the L1 cache.
#include <algorithm>
#include <memory>

#include "base/checked.h"
#include "graph/ops/math.h"
#include "kernels/math/broadcast.h"
#include "kernels/math/element_function.h"
#include "kernels/math/math.h"

namespace nnmux {
namespace {

// The buffers of one task leave half of a 32 KiB L1 cache to the tensors that stream through.
constexpr size_t kBufferBudget = 16 << 10;
// Calling a function for a block costs about as much as adding 100 floats.
constexpr size_t kMostBlockBytes = 8 << 10;
// Slow functions get smaller blocks, so that there are enough to share out.
constexpr double kMostBlockNanoseconds = 4'000;
constexpr int64_t kLeastBlockElements = 16;

// Operands are numbered: first the inputs, and then the result of each instruction.
struct Instruction {
  ElementFunction function;
  std::array<size_t, 3> operands = {};
  size_t buffer = 0;  // Unused by the last, which writes the output.
};

struct Program {
  Values inputs;  // Until the grid is made.
  std::vector<size_t> input_positions;
  std::vector<Instruction> instructions;
  size_t buffers = 0;
  size_t widest_element = 1;
  double nanoseconds = 0;
};

// Gives each intermediate result a buffer that no live one has.
void AssignBuffers(Program& program) {
  std::vector<size_t> busy_until;
  for (size_t at = 0; at + 1 < program.instructions.size(); ++at) {
    size_t last_use = at;
    for (size_t later = at + 1; later < program.instructions.size(); ++later) {
      for (const size_t operand : program.instructions[later].operands) {
        if (operand == program.inputs.size() + at) last_use = later;
      }
    }
    const size_t buffer =
        std::find_if(busy_until.begin(), busy_until.end(), [&](size_t use) { return use < at; }) -
        busy_until.begin();
    busy_until.resize(std::max(busy_until.size(), buffer + 1));
    busy_until[buffer] = last_use;
    program.instructions[at].buffer = buffer;
  }
  program.buffers = busy_until.size();
}

// `nodes` read `inputs`, some of which may be null, and each other's results.
Program Compile(const Values& inputs, const std::vector<const Node*>& nodes) {
  Program program;
  for (size_t position = 0; position < inputs.size(); ++position) {
    if (inputs[position] == nullptr) continue;
    program.inputs.push_back(inputs[position]);
    program.input_positions.push_back(position);
  }
  Values operands = program.inputs;
  for (const Node* node : nodes) {
    Instruction& instruction =
        program.instructions.emplace_back(Instruction{FindElementFunction(*node)});
    size_t count = 0;
    for (const Value* input : node->inputs) {
      if (input == nullptr) continue;
      instruction.operands[count++] =
          std::find(operands.begin(), operands.end(), input) - operands.begin();
    }
    operands.push_back(node->output());
    program.nanoseconds += instruction.function.nanoseconds;
  }
  for (const Value* operand : operands) {
    program.widest_element = std::max(program.widest_element, SizeOf(operand->type));
  }
  AssignBuffers(program);
  return program;
}

class BlockRunner {
 public:
  BlockRunner(Program program, const Value& output)
      : program_(std::move(program)),
        grid_(*output.shape, program_.inputs, MostBlockElements(program_, output)),
        output_element_size_(SizeOf(output.type)),
        buffer_bytes_(
            RoundUp(grid_.block_elements() * program_.widest_element + BroadcastGrid::kSlackBytes,
                    kAlignment)) {
    for (size_t index = 0; index < program_.inputs.size(); ++index) {
      sources_.push_back({program_.input_positions[index], SizeOf(program_.inputs[index]->type),
                          grid_.Repeats(index) ? program_.buffers++ : 0});
    }
    program_.inputs.clear();
  }

  int64_t blocks() const { return grid_.blocks(); }
  size_t local_bytes() const { return program_.buffers * buffer_bytes_; }

  void Run(const Task& task, int64_t begin, int64_t end) const {
    std::array<const void*, kMostFusedInputs + kMostFusedNodes> operands;
    std::array<Held, kMostFusedInputs> held;
    std::fill_n(held.begin(), sources_.size(), Held{-1, 0});
    for (int64_t index = begin; index < end; ++index) {
      const BroadcastGrid::Block block = grid_.BlockAt(index);
      size_t next = 0;
      for (; next < sources_.size(); ++next) operands[next] = Fetch(task, next, block, held[next]);
      for (const Instruction& instruction : program_.instructions) {
        std::byte* result = &instruction == &program_.instructions.back()
                                ? task.output<std::byte>() + block.start * output_element_size_
                                : Buffer(task, instruction.buffer);
        const auto [first, second, third] = instruction.operands;
        instruction.function.run({{operands[first], operands[second], operands[third]},
                                  result,
                                  static_cast<size_t>(block.count),
                                  instruction.function.parameters,
                                  &task});
        operands[next++] = result;
      }
    }
  }

 private:
  struct Source {
    size_t position;
    size_t element_size;
    size_t buffer;  // If it repeats.
  };
  // What the buffer of an input holds.
  struct Held {
    int64_t start;
    int64_t count;
  };

  static int64_t MostBlockElements(const Program& program, const Value& output) {
    size_t buffers = program.buffers;
    for (const Value* input : program.inputs) buffers += input->count() < output.count() ? 1 : 0;
    const auto fitting =
        static_cast<int64_t>(kBufferBudget / program.widest_element / std::max<size_t>(buffers, 1));
    const auto quick = static_cast<int64_t>(kMostBlockNanoseconds / program.nanoseconds);
    const auto most = static_cast<int64_t>(kMostBlockBytes / program.widest_element);
    return std::max(std::min({fitting, quick, most}), kLeastBlockElements);
  }

  std::byte* Buffer(const Task& task, size_t index) const {
    return task.local<std::byte>() + index * buffer_bytes_;
  }

  const std::byte* Fetch(const Task& task, size_t input, const BroadcastGrid::Block& block,
                         Held& held) const {
    const Source& source = sources_[input];
    const int64_t start = grid_.StartIn(input, block);
    const std::byte* first = task.input<std::byte>(source.position) + start * source.element_size;
    if (!grid_.Repeats(input)) return first;
    std::byte* buffer = Buffer(task, source.buffer);
    if (held.start != start || held.count < block.count) {
      grid_.Spread(input, block, first, buffer);
      held = {start, block.count};
    }
    return buffer;
  }

  Program program_;
  BroadcastGrid grid_;
  std::vector<Source> sources_;
  size_t output_element_size_;
  size_t buffer_bytes_;
};

Work MakeWork(Program program, const Value& output, const Environment& environment) {
  const double nanoseconds = program.nanoseconds * static_cast<double>(output.count());
  const bool needs_private_inputs =
      std::any_of(program.instructions.begin(), program.instructions.end(),
                  [](const Instruction& step) { return step.function.needs_private_inputs; });
  const auto runner = std::make_shared<const BlockRunner>(std::move(program), output);
  Work work = Work::Streaming(environment.ParallelFor(
      runner->blocks(), nanoseconds / static_cast<double>(runner->blocks()),
      [runner](const Task& task, int64_t begin, int64_t end) { runner->Run(task, begin, end); }));
  work.local_bytes = runner->local_bytes();
  if (needs_private_inputs) work.plain_inputs = {};
  return work;
}

absl::Status CheckSingle(const Node& node) {
  if (FindElementFunction(node)) return absl::OkStatus();
  const std::string_view type = Name(node.inputs.back()->type);
  if (node.op != "Cast") return Unsupported(type, " is not supported for this operator");
  return Unsupported("a cast from ", type, " to ", Name(node.output()->type), " is not supported");
}

absl::StatusOr<Work> ResizeSingle(const Node& node, const Environment& environment) {
  return MakeWork(Compile(node.inputs, {&node}), *node.output(), environment);
}

absl::StatusOr<Work> ResizeFused(const Node& node, const Environment& environment) {
  const std::shared_ptr<const Graph> body = node.attributes.FindGraph("body");
  const std::vector<Node*> members = body->Nodes();
  return MakeWork(Compile(body->inputs(), {members.begin(), members.end()}), *node.output(),
                  environment);
}

}  // namespace

void AddElementwiseKernels(Registry& registry) {
  std::vector<Operator> operators;
  AddElementwiseOperators(operators);
  for (const Operator& op : operators) {
    if (!op.elementwise) continue;
    registry.Add({.op = std::string(op.name), .check = CheckSingle, .resize = ResizeSingle});
  }
  registry.Add({.op = std::string(kFusedElementwise), .resize = ResizeFused});
}

}  // namespace nnmux
