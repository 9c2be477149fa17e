// Times a call through each interface of the library, for bench/scale.py.
// Usage: interfaces ADDRESS MODEL COUNT, where the model maps float32[COUNT] to the same.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>

#include "nnmux/nnmux.hpp"

namespace {

using Clock = std::chrono::steady_clock;

// Prints the name, a tab, and the median in microseconds.
void Time(const char* name, const std::function<void()>& call) {
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(200); Clock::now() < end;) {
    const Clock::time_point start = Clock::now();
    call();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::printf("%s\t%f\n", name, times[times.size() / 2]);
}

void Check(nnmux_code code) {
  if (code != NNMUX_OK) throw std::runtime_error(nnmux_last_error());
}

void Run(const char* address, const char* path, int64_t count) {
  const nnmux::Client client(address);
  const auto model = client.LoadFile(path);
  const std::vector<float> values(count, 1);
  const std::vector inputs = {nnmux::TensorView::Of(values, {count})};
  const auto input = client.CreateBuffer(count * sizeof(float));
  const auto output = client.CreateBuffer(count * sizeof(float));
  const auto binding = model.Bind({nnmux::Region(input, {count})}, {nnmux::Region(output)});
  const nnmux_tensor tensor = {
      .shape = {1, {count}}, .data = values.data(), .size = count * sizeof(float)};

  Time("C, bound", [&] { Check(nnmux_run(binding.get())); });
  Time("C++, bound", [&] { binding.Run(); });
  Time("C, copying", [&] {
    nnmux_result* result = nullptr;
    Check(nnmux_infer(model.get(), &tensor, 1, &result));
    nnmux_result_free(result);
  });
  Time("C++, copying", [&] { model.Infer(inputs); });
  Time("gRPC", [&] { model.InferInline(inputs); });
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("expected ADDRESS MODEL COUNT");
  Run(argv[1], argv[2], std::stoll(argv[3]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "interfaces: %s\n", error.what());
  return 1;
}
