// classification/patches.py and correction.py.

// Each line from TOP_PX below its surface, corrected. `source_px` is the pixel itself, but in a ghost.
KERNEL flatten(const float* intensity, const float* surface, const float* floors, int floor_stride,
               const float* inverse_rolloff, const int* source_px, float clipped_at, float* power, float* noise,
               unsigned char* usable) {
  __shared__ int clipped, broken;
  const float surface_px = surface[blockIdx.x];
  if (LEADER) clipped = broken = usable[blockIdx.x] = 0;
  if (!(surface_px >= 0 && surface_px <= USABLE - TOP_PX - ROWS)) return;
  __syncthreads();
  intensity += at_line(DEPTHS), power += at_line(ROWS), noise += at_line(ROWS);
  floors += (long long)(blockIdx.x / LINES) * floor_stride;
  const int start = (int)rintf(surface_px) + TOP_PX;
  EACH(row, ROWS) {
    const float gain = gain_at(inverse_rolloff, surface_px, start, row);
    power[row] = intensity[source_px[start + row]] * gain;
    noise[row] = floors[start + row] * gain;
    if (intensity[start + row] >= clipped_at) atomicAdd(&clipped, 1);
    if (!(power[row] < ENDLESS)) broken = 1;
  }
  __syncthreads();
  if (LEADER) usable[blockIdx.x] = !broken && clipped <= MAX_CLIPPED_SHARE * ROWS;
}

// A block for each frame: each line's nearest that is usable, or -1. `ranked` is scratch.
KERNEL nearest_usable(const unsigned char* usable, int* ranked, int* nearest) {
  __shared__ int count;
  usable += at_line(LINES), ranked += at_line(LINES), nearest += at_line(LINES);
  if (LEADER) {
    count = 0;
    for (int line = 0; line < LINES; line++) {
      if (usable[line]) ranked[count++] = line;
      nearest[line] = count - 1;
    }
  }
  __syncthreads();
  EACH(line, LINES) {
    int rank = max(nearest[line], 0);
    if (nearest[line] >= 0 && rank + 1 < count) {
      const int lead = (line - ranked[rank]) - (ranked[rank + 1] - line);
      rank += lead > 0 || (lead == 0 && rank % 2);  // as NumPy rounds a half
    }
    nearest[line] = count ? ranked[rank] : -1;
  }
}

__device__ inline float sum_of(const float* values, int first, int end) {
  float total = 0;
  for (int index = first; index < end; index++) total += values[index];
  return total;
}

// The slope and the offset of ln(power - floor) against depth. False if all its light is in one bin.
__device__ inline bool fit(const float* power, const float* floor, double* slope, double* offset) {
  double total = 0, sum_z = 0, sum_y = 0, sum_zz = 0, sum_zy = 0;
  for (int bin = 0; bin < FIT_BINS; bin++) {
    const int first = bin * ROWS / FIT_BINS, end = (bin + 1) * ROWS / FIT_BINS;
    const double measured = sum_of(power, first, end) / (end - first);
    const double signal = measured - sum_of(floor, first, end) / (end - first);
    if (!(signal > 0)) continue;
    const double weight = (end - first) * (signal / measured) * (signal / measured), y = log(signal);
    const double z = (TOP_PX + (first + end - 1) / 2.0) * PITCH_MM;
    total += weight, sum_z += weight * z, sum_y += weight * y, sum_zz += weight * z * z, sum_zy += weight * z * y;
  }
  const double spread = total * sum_zz - sum_z * sum_z;
  *slope = (total * sum_zy - sum_z * sum_y) / spread;
  *offset = (sum_y - *slope * sum_z) / total;
  return spread > 1e-6 * total * sum_zz;
}

__device__ inline float log_power(float power, float noise) {
  return logf(fmaxf(power, fmaxf(DARKEST_SHARE * noise, 1e-35f)));
}

// A block for each patch.
KERNEL cut(const float* power, const float* noise, const int* lines, const int* starts, float min_snr, float* patches,
           float* attenuation, float* i0, float* contrast) {
  __shared__ float mean[ROWS], square[ROWS], floors[ROWS], logs[ROWS], lift[ROWS], level;
  __shared__ double slope, offset;
  __shared__ bool is_tissue;
  const long long first_line = (long long)(blockIdx.x / PATCHES) * LINES;
  const int start = starts[blockIdx.x % PATCHES];
  power += first_line * ROWS, noise += first_line * ROWS, lines += first_line + start;
  patches += at_line(ROWS * COLUMNS);
  int used = 0;
  for (int column = 0; column < COLUMNS; column++) used += lines[column] == start + column;
  EACH(row, ROWS) {
    mean[row] = square[row] = floors[row] = logs[row] = 0;
    for (int column = 0; column < COLUMNS && used; column++) {
      const float own = power[lines[column] * ROWS + row], floor = noise[lines[column] * ROWS + row];
      logs[row] += log_power(own, floor);
      if (lines[column] == start + column) mean[row] += own, floors[row] += floor, square[row] += own / floor * own;
    }
  }
  __syncthreads();
  if (LEADER) {
    const float upper = sum_of(mean, 0, ROWS / 2) / sum_of(floors, 0, ROWS / 2);
    const float lower = sum_of(mean, ROWS / 2, ROWS) / sum_of(floors, ROWS / 2, ROWS);
    is_tissue = used >= MIN_USABLE_SHARE * COLUMNS && upper > 1 + min_snr && lower > 1 + LOWER_HALF_SHARE * min_snr &&
                fit(mean, floors, &slope, &offset);
  }
  __syncthreads();
  EACH(row, is_tissue ? ROWS : 0) {
    lift[row] = log1p(floors[row] / exp(offset + slope * (TOP_PX + row) * PITCH_MM));
    square[row] = mean[row] > 0 ? square[row] * (floors[row] / mean[row]) / mean[row] - 1 : 0;
  }
  __syncthreads();
  if (LEADER) {
    level = is_tissue ? (sum_of(logs, 0, ROWS) / COLUMNS - sum_of(lift, 0, ROWS)) / ROWS : 0;
    attenuation[blockIdx.x] = is_tissue ? -slope / 2 : UNKNOWN;
    i0[blockIdx.x] = is_tissue ? exp(offset) / used : UNKNOWN;
    contrast[blockIdx.x] = is_tissue ? sqrtf(fmaxf(sum_of(square, 0, ROWS) / ROWS, 0)) : UNKNOWN;
  }
  __syncthreads();
  EACH(pixel, ROWS * COLUMNS) {
    const int row = pixel / COLUMNS, at = lines[pixel % COLUMNS] * ROWS + row;
    patches[pixel] = is_tissue ? log_power(power[at], noise[at]) - lift[row] - level : UNKNOWN;
  }
}

// A block for each frame.
KERNEL patch_of_line(const unsigned char* usable, const float* attenuation, const int* nearest, int* result) {
  usable += at_line(LINES), attenuation += at_line(PATCHES), result += at_line(LINES);
  EACH(line, LINES) result[line] = usable[line] && known(attenuation[nearest[line]]) ? nearest[line] : -1;
}
