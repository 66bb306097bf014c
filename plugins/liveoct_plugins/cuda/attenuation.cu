// attenuation/estimate.py, tail.py and multiple_scattering.py. The fields of their `Model` are macros here.

#define BINS (USABLE / BIN + 1)

struct Line {
  int start, count, end;
};

__device__ float sum_of(const float* values, int first, int stop) {
  float sum = 0;
  for (int index = first; index < stop; index++) sum += values[index];
  return sum;
}

__device__ void bridge(float* values, int count) {
  for (int first = 0, after; first < count; first = after + 1) {
    for (after = first; after < count && !known(values[after]);) after++;
    if (after == first) continue;
    int stop = after;
    while (stop < min(after + BIN, count) && known(values[stop])) stop++;
    const float lower = stop > after ? sum_of(values, after, stop) / (stop - after) : 0;
    const float upper = first ? sum_of(values, max(first - BIN, 0), first) / min(first, BIN) : lower;
    for (int index = first; index < after; index++) {
      const float share = (index - first + (BIN + 1) / 2.0f) / (after - first + BIN);
      values[index] = lower > 0 && upper > 0 ? upper * powf(lower / upper, share) : 0;
    }
  }
}

// All threads call this. The arrays start at the line's first pixel with a value.
__device__ void correct(const float* line, const float* floor, const float* inverse_rolloff, float surface, int start,
                        int count, float* signal, float* floors) {
  __shared__ int holes;
  if (LEADER) holes = 0;
  __syncthreads();
  EACH(index, count) {
    const float gain = gain_at(inverse_rolloff, surface, start, index);
    signal[index] = (line[start + index] - floor[start + index]) * gain;
    floors[index] = floor[start + index] * gain;
    if (!known(signal[index])) holes = 1;
  }
  __syncthreads();
  if (LEADER && holes) bridge(signal, count), bridge(floors, count);
  __syncthreads();
}

KERNEL bin_lines(const float* intensity, const float* surface, const float* floor, int floor_stride,
                 const float* inverse_rolloff, float* bins, float* floor_bins, Line* lines) {
  __shared__ float signal[DEPTHS], floors[DEPTHS], excesses[BINS];
  const float edge = surface[blockIdx.x];
  if (!(edge >= 0 && edge < USABLE - SKIP_PX - 2 * BIN)) {
    if (LEADER) lines[blockIdx.x] = {0, 0, 0};
    return;
  }
  const int start = (int)rintf(edge) + SKIP_PX, count = (USABLE - start) / BIN;
  floor += (long long)(blockIdx.x / LINES) * floor_stride;
  correct(intensity + at_line(DEPTHS), floor, inverse_rolloff, edge, start, count * BIN, signal, floors);
  EACH(bin, count) {
    const float sum = bins[at_line(BINS) + bin] = sum_of(signal, bin * BIN, (bin + 1) * BIN);
    const float noise = floor_bins[at_line(BINS) + bin] = sum_of(floors, bin * BIN, (bin + 1) * BIN);
    excesses[bin] = noise > 0 ? sum / noise - OWN_END_SNR : 0;
  }
  __syncthreads();
  if (!LEADER) return;
  int end = count;
  float excess = 0;
  for (int bin = count - 1; bin >= 0; bin--)
    if ((excess += excesses[bin]) <= 0) end = bin, excess = 0;
  lines[blockIdx.x] = {start, count, end};
}

struct Fit {
  float tail, growth;
  int span;
};

__device__ Fit fit(const float* pooled, const float* floor, int end) {
  float lower = 0, both = 0, noise = 0;
  int width = 0;
  while (width < end / 2) {
    width++;
    lower += pooled[end - width], noise += floor[end - width];
    both += pooled[end - 2 * width] + pooled[end - 2 * width + 1];
    if (both - lower >= TAIL_FALL * lower && lower >= FIT_SNR * noise && width > 1) break;
  }
  const float upper = both - lower;
  if (!(upper > MIN_FALL * lower && lower > 0)) return {0, 1, 2 * width};
  return {lower * (lower / (upper - lower)), powf(upper / lower, 1.0f / width), 2 * width};
}

__device__ int layer_top(const float* pooled, const float* floor, int end, int pool, Fit last) {
  const float expected = powf(last.growth, STEP_BINS);
  for (int top = end - 2 * STEP_BINS; top > max(end - last.span, STEP_BINS - 1); top--) {
    const float upper = sum_of(pooled, top - STEP_BINS, top), lower = sum_of(pooled, top, top + STEP_BINS);
    if (!(upper > 0 && lower > 0)) continue;
    const float noise = sum_of(floor, top, top + STEP_BINS);
    const float limit = 1 + 2 * (1 + noise / lower) * sqrtf(2 / (pool * STEP_BINS * SAMPLES_PER_BIN));
    if (fmaxf(upper / (lower * expected), lower * expected / upper) > fmaxf(limit * limit, MIN_STEP)) return top;
  }
  return 0;
}

__device__ float slow_tail(const float* pooled, const float* floor, int end) {
  const int half = end / 2;
  const float upper = sum_of(pooled, end - 2 * half, end - half), lower = sum_of(pooled, end - half, end);
  if (half < 2 || !(FIT_SNR * sum_of(floor, end - half, end) < lower && lower < MAX_RISE * upper)) return 0;
  const float fall = fmaxf(upper / lower, MIN_FALL);
  return (upper + lower) / (fall * fall - 1);
}

// Shortens `end`, and returns the sum beyond it.
__device__ float end_and_tail(const float* pooled, const float* floor, int pool, int& end) {
  const float min_snr = fmaxf(MIN_SNR, 2 / sqrtf(pool * SAMPLES_PER_BIN));
  while (end > 2 && (pooled[end - 2] <= min_snr * floor[end - 2] || pooled[end - 3] <= min_snr * floor[end - 3])) end--;
  if (end > 4 && pooled[end - 1] < CLIFF * pooled[end - 2] && pooled[end - 2] > CLIFF_SNR * floor[end - 2]) end -= 2;
  Fit last = fit(pooled, floor, end);
  while (last.tail > 0 && last.tail * (last.growth - 1) < min_snr * floor[end - 1]) last = fit(pooled, floor, --end);
  const int top = layer_top(pooled, floor, end, pool, last);
  const float tail = top ? fit(pooled + top, floor + top, end - top).tail : last.tail;
  return !tail && end * BIN * PITCH_MM < SHORT_MM ? slow_tail(pooled, floor, end) : tail;
}

__device__ float own_tail(const float* bins, const float* pooled, int own_end, float pooled_tail) {
  const int first = max(own_end - OWN_TAIL_BINS, 0);
  const float brightness = own_end ? sum_of(bins, first, own_end) / sum_of(pooled, first, own_end) : 1;
  if (!(brightness > 0)) return pooled_tail;
  return pooled_tail * fminf(fmaxf(1, brightness / OWN_TAIL_FACTOR), brightness * OWN_TAIL_FACTOR);
}

KERNEL estimate(const float* intensity, const float* surface, const float* floor, int floor_stride,
                const float* inverse_rolloff, const float* all_bins, const float* all_floor_bins, const Line* lines,
                float* mu, float* noise) {
  __shared__ float signal[DEPTHS], floors[DEPTHS], bins[BINS], floor_bins[BINS], pooled[BINS], below[BINS];
  __shared__ int alike[2 * POOL_LINES + 1], count, pool, own_end, end;
  const Line own = lines[blockIdx.x];
  const int line = blockIdx.x % LINES;
  intensity += at_line(DEPTHS), floor += (long long)(blockIdx.x / LINES) * floor_stride;
  if (LEADER) count = TAIL ? min(own.count, own.end * 8 / 5 + 2) : own.count, pool = 0;
  __syncthreads();
  EACH(index, 2 * POOL_LINES + 1) {
    const int offset = index - POOL_LINES;
    const bool inside = TAIL && own.end && line + offset >= 0 && line + offset < LINES;
    const Line other = inside ? lines[(int)blockIdx.x + offset] : Line{0, 0, 0};
    alike[index] = other.end && abs(other.end - own.end) <= 2 + own.end / 6;
    if (alike[index]) atomicMin(&count, other.count), atomicAdd(&pool, 1);
  }
  __syncthreads();
  EACH(bin, count) {
    float sum = 0;
    for (int offset = -POOL_LINES; offset <= POOL_LINES; offset++)
      if (alike[offset + POOL_LINES]) sum += all_bins[at_line(BINS) + offset * BINS + bin];
    pooled[bin] = sum * (1.0f / pool);
    bins[bin] = all_bins[at_line(BINS) + bin], floor_bins[bin] = all_floor_bins[at_line(BINS) + bin];
  }
  __syncthreads();

  if (LEADER) {
    int last = own.end ? count : 0, last_own = last;
    float sum = 0;
    if (TAIL && last) {
      sum = end_and_tail(pooled, floor_bins, pool, last);
      last_own = last = sum > 0 ? last : 0;
      while (last_own && pooled[last_own - 1] < OWN_SUM_SNR * floor_bins[last_own - 1]) last_own--;
      // A sum that noise has taken to nothing leaves the line without values.
      for (int bin = last - 1; bin >= last_own; bin--)
        if (below[bin] = sum, (sum += pooled[bin]) <= 0) last = 0;
      sum = own_tail(bins, pooled, last_own, sum);
    }
    for (int bin = last_own - 1; bin >= 0; bin--) below[bin] = sum, sum += bins[bin];
    end = last, own_end = last_own;
  }
  __syncthreads();
  correct(intensity, floor, inverse_rolloff, surface[blockIdx.x], own.start, end * BIN, signal, floors);

  EACH(depth, DEPTHS) {
    const int index = depth - own.start, bin = index / BIN;
    float value = UNKNOWN, noise_value = UNKNOWN;
    if (index >= 0 && bin < end && known(intensity[depth] * inverse_rolloff[depth])) {
      if (bin < own_end) {
        float sum = below[bin];
        for (int deeper = (bin + 1) * BIN - 1; deeper > index; deeper--) sum += signal[deeper];
        const float ratio = signal[index] / sum;
        if (sum > 0 && ratio > -1) {
          value = (FIRST_ORDER ? ratio : logf(1 + ratio)) * (0.5f / PITCH_MM);
          noise_value = floors[index] / sum * (0.5f / PITCH_MM);
        }
      } else {
        const float decay = powf(below[bin] / (below[bin] + pooled[bin]), 1.0f / BIN);
        const float to_log = FIRST_ORDER ? 1 : 6 / (1 / decay + 4 / sqrtf(decay) + 1);
        const float scale = to_log * 0.5f / (PITCH_MM * below[bin]) * powf(decay, BIN - 1 - index % BIN);
        value = signal[index] * scale, noise_value = floors[index] * scale;
      }
    }
    mu[at_line(DEPTHS) + depth] = value, noise[at_line(DEPTHS) + depth] = noise_value;
  }
}

__device__ float look_up(const float* table, float apparent) {
  const float place = fminf(fmaxf(apparent / STEP, 0), STEPS - 1.001f);
  return table[(int)place] + (place - (int)place) * (table[(int)place + 1] - table[(int)place]);
}

KERNEL undo_multiple_scattering(const float* surface, const float* tables, float* mu, float* noise) {
  __shared__ float gains[DEPTHS / BIN + 1], factors[DEPTHS / BIN + 1];
  if (!(surface[blockIdx.x] >= 0 && surface[blockIdx.x] < DEPTHS)) return;
  const int start = (int)rintf(surface[blockIdx.x]) + SKIP_PX, bins = max(DEPTHS - start, 0) / BIN;
  mu += at_line(DEPTHS) + start, noise += at_line(DEPTHS) + start;
  EACH(bin, bins) {
    float sum = 0;
    for (int depth = bin * BIN; depth < (bin + 1) * BIN; depth++) sum += fabsf(mu[depth]) < 1e6f ? mu[depth] : 0;
    gains[bin] = 2 * PITCH_MM * sum;
  }
  __syncthreads();
  if (LEADER) {
    float apparent = SKIP_PX * sum_of(gains, 0, min(TOP_BINS, bins)) / (TOP_BINS * BIN);
    const float lacking = fmaxf(look_up(tables + STEPS, apparent + sum_of(gains, 0, bins)), 0);
    for (int bin = 0; bin < bins; apparent += gains[bin++]) {
      const float below = expf(-fminf(fmaxf(apparent + gains[bin] / 2, 0), STEP * STEPS));
      factors[bin] = below / (below + lacking) * look_up(tables, logf((1 + lacking) / (below + lacking)));
    }
  }
  __syncthreads();
  EACH(depth, bins * BIN) mu[depth] *= factors[depth / BIN], noise[depth] *= factors[depth / BIN];
}
