// LayerNormalization and RMSNormalization. A line is one contiguous chunk.
#include "team.cl"

kernel void normalize_rows(RANGE, NormalizeArguments p, IN(input), IN(scale), IN(bias),
                           OUT(output)) {
  local float slots[2][kMostTeamGroup];
  const Team team = JoinTeam(first_item, p.lines);
  const global Stored* input = READ(Stored, input) + team.first;

  float sum = 0;
  FOR_SHARE(i, team) sum += Load(input + i);
  sum = FoldTeam(kFoldSum, sum, team, slots[0]);
  const float mean = p.centers ? sum / p.lines.length : 0;
  // The variance takes a pass of its own, as a difference of two sums would cancel.
  float squares = 0;
  FOR_SHARE(i, team) {
    const float centered = Load(input + i) - mean;
    squares += centered * centered;
  }
  squares = FoldTeam(kFoldSum, squares, team, slots[1]);

  const float inverse = rsqrt(squares / p.lines.length + p.epsilon);
  FOR_SHARE(i, team) {
    float y = (Load(input + i) - mean) * inverse * Load(READ(Stored, scale) + i * p.scale_stride);
    if (p.has_bias) y += Load(READ(Stored, bias) + i * p.bias_stride);
    Store(y, WRITE(Stored, output) + team.first + i);
  }
}
