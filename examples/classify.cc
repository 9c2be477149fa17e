// Draws a square and asks the shapes model what it is, in one call.
//
//   build/examples/classify_cc examples/shapes/shapes.onnx
#include <algorithm>
#include <cstdio>
#include <nnmux/nnmux.hpp>
#include <vector>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s shapes.onnx\n", argv[0]);
    return 2;
  }
  constexpr int kSide = 32;
  constexpr const char* kLabels[] = {"circle", "square", "triangle", "cross"};
  std::vector<float> picture(kSide * kSide, 0.1f);
  for (int y = 8; y < 24; ++y) std::fill_n(&picture[y * kSide + 8], 16, 0.9f);

  const nnmux::Client client;
  const nnmux::Model model = client.LoadFile(argv[1]);
  const nnmux::Result result = model.Infer({nnmux::TensorView::Of(picture, {1, 1, kSide, kSide})});

  const std::vector<float> scores = result[0].ToVector<float>();
  const auto best = std::max_element(scores.begin(), scores.end());
  std::printf("%s %.2f\n", kLabels[best - scores.begin()], *best);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
