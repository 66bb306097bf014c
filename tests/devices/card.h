// What both fake digitisers share. Tests set and read these through ctypes.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <unistd.h>

extern "C" {
int triggered = !getenv("UNTRIGGERED"), overflow_at = -1, unplug_at = -1, absent_for = 0;
int sync_period = 0, fringe_channel = 0, buffer_us = 0, served = 0, armed = 0, opened = 0, k_clock = 0;
char broken[300];  // the first rule that the driver broke
}

#define REQUIRE(rule)                                                            \
  if (!(rule)) {                                                                 \
    if (!*broken) snprintf(broken, sizeof broken, "%s: %s", __func__, #rule);    \
    return refused();                                                            \
  }

// A count of 12 bits. Arming comes at any moment of the scan, so the first sync is at line 5.
static int count(long line, int sample, int channel) {
  if (channel == fringe_channel) return (line * 7 + sample * 3) % 4096;
  return sync_period && (line + sync_period - 5) % sync_period < 3 ? 4000 : 2048;
}
