// Spectrum's FIFO multi mode. Names in capitals are defined by the tests, from the vendor's spcm-core package.
#include <cstring>
#include <map>
#include "card.h"

static std::map<int, int64_t> registers;
static int locked, gone, dma, overrun;
static int64_t block, ring_bytes, position, available;
static char* ring;
static int refused() { return locked = ERR_SEQUENCE; }  // until the error has been read

// False after a time-out.
static bool fill() {
  int channels = registers[SPC_CHENABLE] == 3 ? 2 : 1, lines = block / 2 / channels / registers[SPC_SEGMENTSIZE];
  if (!take(lines, registers[SPC_TIMEOUT])) return false;
  auto word = (int16_t*)(ring + (position + available) % ring_bytes);
  int after = registers[SPC_POSTTRIGGER], first = after - registers[SPC_SEGMENTSIZE];
  for (int line = 0; line < lines; line++)
    for (int sample = first; sample < after; sample++)
      for (int channel = 0; channel < 2; channel++)
        if (channels == 2 || channel == fringe_channel) *word++ = sample < 0 ? -1 : count(line, sample, channel, 500) - 2048;
  available += block, served++;
  return true;
}

static int wait_for_dma() {
  REQUIRE(armed && dma && registers[SPC_TIMEOUT] > 0 && registers[SPC_TIMEOUT] <= 200)
  if (overrun) return locked = ERR_FIFOHWOVERRUN;
  if (served == unplug_at) return unplug_at = -1, absent_for = gone = 1, set_armed(0), locked = ERR_ABORT;
  if (!fill()) return ERR_TIMEOUT;
  if (served + 1 == overflow_at) fill();  // good blocks still wait when it overruns
  if (served == overflow_at) overflow_at = -1, overrun = 1;
  return ERR_OK;
}

static int command(int64_t bits) {
  if (bits & M2CMD_CARD_RESET) registers.clear(), dma = 0, set_armed(0);
  if (bits & M2CMD_CARD_STOP) set_armed(0);
  if (bits & M2CMD_DATA_STOPDMA) dma = 0;
  if (bits & M2CMD_DATA_STARTDMA) {
    REQUIRE(ring && !dma)
    dma = 1;
  }
  if (bits & M2CMD_CARD_START) {
    REQUIRE(!armed && bits & M2CMD_CARD_ENABLETRIGGER && registers[SPC_CARDMODE] == SPC_REC_FIFO_MULTI)
    REQUIRE(registers.count(SPC_LOOPS) && !registers[SPC_LOOPS] && registers[SPC_SEGMENTSIZE] > registers[SPC_POSTTRIGGER])
    REQUIRE(registers[SPC_TRIG_ORMASK] == SPC_TMASK_EXT0 && registers[SPC_TRIG_EXT0_MODE] == SPC_TM_POS)
    REQUIRE(registers[SPC_TRIG_EXT0_LEVEL0] == 1500 && registers[SPC_SAMPLERATE] == 500000000)
    REQUIRE(registers[SPC_CHENABLE] >> fringe_channel & 1)
    REQUIRE(registers[fringe_channel ? SPC_AMP1 : SPC_AMP0] == 500)
    k_clock = registers[SPC_CLOCKMODE] == SPC_CM_EXTERNAL;
    REQUIRE(k_clock || registers[SPC_CLOCKMODE] == SPC_CM_INTPLL)
    overrun = position = available = 0;
    set_armed(1, registers[SPCM_X0_MODE] == SPCM_XMODE_TRIGOUT);
  }
  return bits & M2CMD_DATA_WAITDMA ? wait_for_dma() : ERR_OK;
}

extern "C" {
int register_value(int name) { return registers.count(name) ? registers[name] : -1; }
void* spcm_hOpen(const char* name) {
  if (absent_for > 0) return absent_for--, nullptr;
  if (opened || strcmp(name, "/dev/spcm0")) return nullptr;
  opened = 1, gone = locked = 0;
  return &registers;
}
int spcm_vClose(void* card) {
  REQUIRE(card == &registers && (gone || (!armed && !dma && !ring)))
  ring = nullptr;
  return opened = armed = dma = 0;
}
int spcm_dwGetErrorInfo_i32(void*, uint32_t*, int32_t*, char* text) {
  int code = locked;
  snprintf(text, ERRORTEXTLEN, "error %d", code), locked = 0;
  return code;
}
int spcm_dwSetParam_i64(void* card, int name, int64_t value) {
  if (gone) return ERR_ABORT;
  REQUIRE(card == &registers && opened && !locked)
  if (name == SPC_M2CMD) return command(value);
  if (name == SPC_DATA_AVAIL_CARD_LEN) {
    REQUIRE(value <= available)
    memset(ring + position, 0, value), position = (position + value) % ring_bytes, available -= value;
    return ERR_OK;
  }
  REQUIRE(!armed)
  registers[name] = name == SPC_SAMPLERATE ? 500000000 : value;  // the nearest that this card has
  return ERR_OK;
}
int spcm_dwGetParam_i64(void* card, int name, int64_t* value) {
  REQUIRE(card == &registers && opened && !locked)
  std::map<int, int64_t> known{{SPC_MIINST_MAXADCVALUE, 2048}, {SPC_MIINST_BYTESPERSAMPLE, 2},
                               {SPC_DATA_AVAIL_USER_LEN, available}, {SPC_DATA_AVAIL_USER_POS, position},
                               {SPC_SAMPLERATE, registers[SPC_SAMPLERATE]}, {SPC_M2STATUS, overrun * M2STAT_DATA_OVERRUN}};
  REQUIRE(known.count(name))
  *value = known[name];
  return ERR_OK;
}
int spcm_dwDefTransfer_i64(void*, int kind, int direction, uint32_t notify, char* memory, uint64_t offset, uint64_t bytes) {
  REQUIRE(!dma && !locked && kind == SPCM_BUF_DATA && direction == SPCM_DIR_CARDTOPC && !offset)
  REQUIRE(notify % 4096 == 0 && bytes % notify == 0 && (uintptr_t)memory % 4096 == 0)
  ring = memory, block = notify, ring_bytes = bytes;
  return ERR_OK;
}
int spcm_dwInvalidateBuf(void*, int kind) {
  REQUIRE(kind == SPCM_BUF_DATA && (gone || !dma))
  ring = nullptr;
  return ERR_OK;
}
}
