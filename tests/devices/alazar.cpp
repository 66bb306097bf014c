// AlazarTech's NPT AutoDMA. Names in capitals are defined by the tests, from the atsbindings package.
#include <deque>
#include "card.h"

enum { SUCCESS = 512, FAILED = 513, TIMED_OUT = 579, OVERFLOWED = 582 };
static int board, clock_set, inputs, trigger_set, patient, record_size, prepared, channels, records, stopped;
static int calibrated, aux_mode = AUX_IN_AUXILIARY;
static std::deque<uint16_t*> posted;
static int refused() { return FAILED; }
#define CONFIGURING REQUIRE(handle == &board && !prepared)

extern "C" {
int has_no_memory = 0, clock_falls = 0, trigger_falls = 0;
int AlazarNumOfSystems() { return 1; }
int AlazarBoardsInSystemBySystemID(int) { return 1; }
const char* AlazarErrorToText(int) { return "ApiFailed"; }
void* AlazarGetBoardBySystemID(int system, int id) {
  if (absent_for > 0) return absent_for--, nullptr;
  return system == 1 && id == 1 ? &board : nullptr;
}
int AlazarGetChannelInfo(void* handle, uint32_t* memory, uint8_t* bits) {
  CONFIGURING *memory = 1 << 28, *bits = 12;
  return SUCCESS;
}
int AlazarSetCaptureClock(void* handle, int source, int rate, int edge, int) {
  CONFIGURING k_clock = source == FAST_EXTERNAL_CLOCK;
  REQUIRE(k_clock ? rate == SAMPLE_RATE_USER_DEF : source == INTERNAL_CLOCK)
  if (!k_clock && rate > SAMPLE_RATE_500MSPS) return FAILED;  // faster than this board
  if (!k_clock) calibrated = rate == SAMPLE_RATE_500MSPS;
  REQUIRE(calibrated && (edge == CLOCK_EDGE_RISING || edge == CLOCK_EDGE_FALLING))
  clock_falls = edge == CLOCK_EDGE_FALLING;
  return clock_set = SUCCESS;
}
int AlazarSetExternalClockLevel(void* handle, float percent) {
  CONFIGURING REQUIRE(k_clock && percent == 55)
  return SUCCESS;
}
int AlazarOCTIgnoreBadClock(void* handle, int enable, double good_s, double bad_s, double* cycle_s, double* pulse_s) {
  CONFIGURING REQUIRE(enable && k_clock && good_s == 4e-6 && bad_s == 5e-6)
  *cycle_s = *pulse_s = 1e-5;
  return SUCCESS;
}
int AlazarInputControlEx(void* handle, int channel, int coupling, int range, int impedance) {
  CONFIGURING REQUIRE(coupling == DC_COUPLING && range == INPUT_RANGE_PM_400_MV && impedance == IMPEDANCE_50_OHM)
  inputs |= channel;
  return SUCCESS;
}
int AlazarSetTriggerOperation(void* handle, int how, int first, int source, int slope, int, int second, int other) {
  CONFIGURING REQUIRE(how == TRIG_ENGINE_OP_J && first == TRIG_ENGINE_J && second == TRIG_ENGINE_K)
  REQUIRE(source == TRIG_EXTERNAL && other == TRIG_DISABLE)
  REQUIRE(slope == TRIGGER_SLOPE_POSITIVE || slope == TRIGGER_SLOPE_NEGATIVE)
  trigger_falls = slope == TRIGGER_SLOPE_NEGATIVE;
  return trigger_set = SUCCESS;
}
int AlazarSetExternalTrigger(void* handle, int coupling, int range) {
  CONFIGURING REQUIRE(coupling == DC_COUPLING && range == ETR_TTL)
  return SUCCESS;
}
int AlazarConfigureAuxIO(void* handle, int mode, int slope) {
  CONFIGURING REQUIRE(mode != AUX_IN_TRIGGER_ENABLE || slope == TRIGGER_SLOPE_POSITIVE)
  aux_mode = mode;
  return SUCCESS;
}
int AlazarSetTriggerDelay(void* handle, int) { CONFIGURING return SUCCESS; }
int AlazarSetTriggerTimeOut(void* handle, int ticks) { CONFIGURING patient = !ticks; return SUCCESS; }
int AlazarSetRecordSize(void* handle, int before, int after) {
  CONFIGURING REQUIRE(!before && after >= 256 && after % 32 == 0)
  record_size = after;
  return SUCCESS;
}
int AlazarBeforeAsyncRead(void* handle, int mask, long offset, int samples, int per_buffer, int total, int flags) {
  CONFIGURING REQUIRE(clock_set && trigger_set && patient && (inputs & mask) == mask && samples == record_size)
  if (has_no_memory && !(flags & ADMA_FIFO_ONLY_STREAMING)) return FAILED;
  flags &= ~ADMA_FIFO_ONLY_STREAMING;
  REQUIRE(!offset && total == 0x7FFFFFFF && flags == (ADMA_NPT | ADMA_EXTERNAL_STARTCAPTURE | ADMA_INTERLEAVE_SAMPLES))
  channels = mask, records = per_buffer, stopped = 0;
  return prepared = SUCCESS;
}
int AlazarPostAsyncBuffer(void*, uint16_t* buffer, int bytes) {
  REQUIRE(prepared && (uintptr_t)buffer % 4096 == 0 && bytes == 2 * records * record_size * (channels == 3 ? 2 : 1))
  posted.push_back(buffer);
  return SUCCESS;
}
int AlazarStartCapture(void*) {
  REQUIRE(posted.size() >= 2 && !armed)
  set_armed(1, aux_mode == AUX_OUT_TRIGGER, aux_mode == AUX_IN_TRIGGER_ENABLE ? records : 0);
  return SUCCESS;
}
int AlazarWaitAsyncBufferComplete(void*, uint16_t* buffer, int wait_ms) {
  REQUIRE(armed && !stopped && !posted.empty() && buffer == posted.front() && wait_ms <= 200)
  if (!take(records, wait_ms)) return TIMED_OUT;
  if (served == overflow_at) return overflow_at = -1, stopped = OVERFLOWED;
  if (served == unplug_at) return unplug_at = -1, absent_for = 1, stopped = FAILED;
  for (int line = 0; line < records; line++)
    for (int sample = 0; sample < record_size; sample++)
      for (int channel = 0; channel < 2; channel++)
        if (channels >> channel & 1) *buffer++ = count(line, sample, channel, 400) << 4;
  posted.pop_front(), served++;
  return SUCCESS;
}
int AlazarAbortAsyncRead(void*) {
  for (auto buffer : posted) *buffer = 0;  // which crashes if it has been freed already
  posted.clear(), prepared = 0, set_armed(0);
  return SUCCESS;
}
}
