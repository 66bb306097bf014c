// What both fake digitisers share. Tests set and read these through ctypes.
#include <cstdint>
#include <cstdio>
#include <unistd.h>
#include <vector>

extern "C" {
int overflow_at = -1, unplug_at = -1, absent_for = 0;
int fringe_channel = 0, served = 0, armed = 0, opened = 0, k_clock = 0;
char broken[300];  // the first rule that the driver broke

// The wires to the bench. In another process there are none, and so no trigger comes.
void (*bench_arm)(int is_armed, int has_output, int lines_per_frame_trigger);
int (*bench_take)(int lines, int wait_ms, int* fringes, int* syncs_mv);
}

#define REQUIRE(rule)                                                            \
  if (!(rule)) {                                                                 \
    if (!*broken) snprintf(broken, sizeof broken, "%s: %s", __func__, #rule);    \
    return refused();                                                            \
  }

static std::vector<int> fringes, syncs_mv;

static void set_armed(int is_armed, int has_output = 0, int lines_per_frame_trigger = 0) {
  armed = is_armed;
  if (bench_arm) bench_arm(is_armed, has_output, lines_per_frame_trigger);
}

// False after a time-out.
static bool take(int lines, int wait_ms) {
  if (!bench_take) return usleep(1000 * wait_ms), false;
  fringes.resize(lines), syncs_mv.resize(lines);
  return bench_take(lines, wait_ms, fringes.data(), syncs_mv.data());
}

// A count of 12 bits, of a line that was just taken.
static int count(int line, int sample, int channel, int range_mv) {
  if (channel == fringe_channel) return (fringes[line] + sample * 3) % 4096;
  return syncs_mv[line] >= range_mv ? 4095 : 2048 + 2048 * syncs_mv[line] / range_mv;
}
