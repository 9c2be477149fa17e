// Softmax and LogSoftmax. A line is one chunk.
#include "team.cl"

kernel void softmax(RANGE, SoftmaxArguments p, IN(input), OUT(output)) {
  local float slots[2][kMostTeamGroup];
  const Team team = JoinTeam(first_item, p.lines);
  const global Stored* input = READ(Stored, input) + team.first;
  const int stride = p.lines.inner.value;

  float largest = -INFINITY;
  FOR_SHARE(i, team) largest = Fold(kFoldMax, largest, Load(input + i * stride));
  largest = FoldTeam(kFoldMax, largest, team, slots[0]);
  float sum = 0;
  FOR_SHARE(i, team) sum += exp(Load(input + i * stride) - largest);
  sum = FoldTeam(kFoldSum, sum, team, slots[1]);

  const float correction = p.logarithmic ? log(sum) : 1 / sum;
  FOR_SHARE(i, team) {
    const float shifted = Load(input + i * stride) - largest;
    Store(p.logarithmic ? shifted - correction : exp(shifted) * correction,
          WRITE(Stored, output) + team.first + i * stride);
  }
}
