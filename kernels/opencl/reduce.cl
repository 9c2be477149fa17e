// One pass of a reduction.
#include "team.cl"

kernel void reduce(RANGE, ReduceArguments p, IN(input), OUT(output)) {
  local float slots[kMostTeamGroup];
  const Team team = JoinTeam(first_item, p.lines);
  float total = FoldOfNothing(p.fold);
  FOR_SHARE(i, team) {
    const int at = team.first + i * p.lines.inner.value;
    const float x = p.reads_floats ? READ(float, input)[at] : Load(READ(Stored, input) + at);
    total = Fold(p.fold, total, p.fold == kFoldSquares ? x * x : x);
  }
  total = FoldTeam(p.fold, total, team, slots);
  if (team.member != 0 || team.result < 0) return;
  if (p.divisor != 1) total /= p.divisor;
  if (p.writes_floats) {
    WRITE(float, output)[team.result] = total;
  } else {
    Store(total, WRITE(Stored, output) + team.result);
  }
}
