// Teams of work-items that fold one chunk of a line together: see Lines in arguments.h.
#include "common.cl"

typedef struct {
  int result;  // The chunk's number in [outer, chunks, inner], or -1 for a team with none.
  int first;   // The offset of the chunk's first element.
  int length;
  int size;
  int member;
  // Where its members' values lie among the group's.
  int first_slot;
  int slot_stride;
} Team;

// Neighbouring work-items read neighbouring elements: they are one team along the innermost axis,
// and belong to different teams along any other.
static inline Team JoinTeam(int first_item, Lines lines) {
  const int id = get_local_id(0);
  const int teams_shift = 31 - clz((int)get_local_size(0)) - lines.team_shift;
  const int teams = 1 << teams_shift;
  const bool together = lines.inner.value == 1;
  const int number = together ? id >> lines.team_shift : id & (teams - 1);
  Team team;
  team.size = 1 << lines.team_shift;
  team.member = together ? id & (team.size - 1) : id >> teams_shift;
  team.first_slot = together ? number * team.size : number;
  team.slot_stride = together ? 1 : teams;

  const int result = (first_item >> lines.team_shift) + (int)get_group_id(0) * teams + number;
  const bool idle = result >= lines.count;
  int index = idle ? 0 : result;
  const int column = Peel(&index, lines.inner);
  const int begin = Peel(&index, lines.chunks) * lines.chunk_length;
  team.result = idle ? -1 : result;
  team.first = (index * lines.length + begin) * lines.inner.value + column;
  team.length = idle ? 0 : min(lines.chunk_length, lines.length - begin);
  return team;
}

#define FOR_SHARE(i, team) for (int i = team.member; i < team.length; i += team.size)

static inline float FoldOfNothing(int fold) {
  return fold == kFoldProduct ? 1 : fold == kFoldMax ? -INFINITY : fold == kFoldMin ? INFINITY : 0;
}

// A NaN wins.
static inline float Fold(int fold, float total, float x) {
  if (fold == kFoldMax) return x > total || isnan(x) ? x : total;
  if (fold == kFoldMin) return x < total || isnan(x) ? x : total;
  return fold == kFoldProduct ? total * x : total + x;
}

// Gives every member the fold of all members' values. The whole group must call it, with other
// `slots` than the time before.
static inline float FoldTeam(int fold, float value, Team team, local float* slots) {
  slots[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
  float total = slots[team.first_slot];
  for (int member = 1; member < team.size; ++member) {
    total = Fold(fold, total, slots[team.first_slot + member * team.slot_stride]);
  }
  return total;
}
