// imaging/columns.py, structure/surface.py and structure/en_face.py. What to make of a column is left to the CPU.

__device__ inline bool has_data(float power) { return power >= 0 && power < BRIGHTEST; }

// A block for each column. `bounds` counts the lines of all frames.
KERNEL column_means(const float* intensity, const int* bounds, float* means) {
  EACH(depth, DEPTHS) {
    float sum = 0, count = 0;
    for (long long line = bounds[2 * blockIdx.x]; line < bounds[2 * blockIdx.x + 1]; line++)
      if (has_data(intensity[line * DEPTHS + depth])) sum += intensity[line * DEPTHS + depth], count += 1;
    means[at_line(DEPTHS) + depth] = sum / count;
  }
}

struct Lines {
  const float *intensity, *inverse_floor;
  int count;
};

__device__ float snr_at(Lines lines, int depth) {
  float sum = 0, count = 0;
  for (int line = 0; line < lines.count; line++)
    if (has_data(lines.intensity[line * DEPTHS + depth])) sum += lines.intensity[line * DEPTHS + depth], count += 1;
  return fminf(sum / fmaxf(count, 1) * lines.inverse_floor[depth], BRIGHTEST);
}

__device__ float mean_snr(Lines lines, int first, int stop) {
  float sum = 0;
  for (int depth = first; depth < min(stop, DEPTHS); depth++) sum += snr_at(lines, depth);
  return sum / max(min(stop, DEPTHS) - first, 1);
}

__device__ int edge_of(Lines lines, int first, float level, int thickness) {
  for (int depth = first, start = first, weight = 0; depth < DEPTHS; depth++) {
    weight += snr_at(lines, depth) >= level ? 1 : -DARK_WEIGHT;
    if (weight <= 0) start = depth + 1, weight = 0;
    if (weight < thickness) continue;
    while (start < depth && snr_at(lines, start) < fmaxf(EDGE_SHARE * mean_snr(lines, start, start + thickness),
                                                         SKIRT_SHARE * mean_snr(lines, start, start + 2 * thickness)))
      start++;
    return start;
  }
  return -1;
}

__device__ float line_edge(Lines own, Lines near, const float* start, float min_snr, int thickness) {
  const int upper = start[0], lower = start[1];
  const float level = start[2];
  if (upper < 0) return upper == GIVEN && mean_snr(own, lower, lower + OWN_DEPTH_PX) > STEP_SHARE * level ? lower : UNKNOWN;
  if (lower - upper > MAX_JUMP_THICKNESSES * thickness) {
    const int edge = edge_of(own, lower, min_snr, thickness);
    if (edge >= lower && edge - lower < OWN_DEPTH_PX &&
        mean_snr(own, max(edge - OWN_DEPTH_PX, 0), edge) < EDGE_SHARE * mean_snr(own, edge, edge + OWN_DEPTH_PX))
      return edge;
  }
  for (int attempt = 0; attempt < 2; attempt++) {
    const Lines searched = attempt ? own : near;
    const int edge = edge_of(searched, upper, level, thickness);
    if (edge < 0) break;
    if (mean_snr(own, edge, edge + OWN_DEPTH_PX) >= fmaxf(fminf(OWN_SNR, min_snr), EDGE_SHARE * level) &&
        mean_snr(own, edge, edge + thickness) >= OWN_SHARE * mean_snr(searched, edge, edge + thickness))
      return edge;
  }
  return UNKNOWN;
}

// A block for each frame. A line reads only a few pixels, near its start.
KERNEL find_edges(const float* intensity, const float* inverse_floors, const float* starts, float min_snr, int thickness,
                  float* edges) {
  intensity += at_line(LINES) * DEPTHS;
  EACH(line, LINES) {
    const int first = max(line - NEIGHBOURS, 0), stop = min(line + NEIGHBOURS + 1, LINES);
    const Lines own = {intensity + (long long)line * DEPTHS, inverse_floors + at_line(DEPTHS), 1};
    const Lines near = {intensity + (long long)first * DEPTHS, own.inverse_floor, stop - first};
    edges[at_line(LINES) + line] = line_edge(own, near, starts + 3 * (at_line(LINES) + line), min_snr, thickness);
  }
}

__device__ float median(const float* edges, int line, int reach) {
  float window[2 * SUPPORT_LINES + 1];
  int count = 0;
  for (int other = max(line - reach, 0); other <= min(line + reach, LINES - 1); other++) {
    if (!known(edges[other])) continue;
    int at = count++;
    for (; at && window[at - 1] > edges[other]; at--) window[at] = window[at - 1];
    window[at] = edges[other];
  }
  return fminf(fmaxf(edges[line], window[(count - 1) / 2]), window[count / 2]);
}

// A block for each frame.
KERNEL without_outliers(const float* edges, int max_jump, float* surface) {
  edges += at_line(LINES), surface += at_line(LINES);
  EACH(line, LINES) {
    float result = UNKNOWN;
    if (known(edges[line])) {
      result = median(edges, line, NEIGHBOURS);
      int near = 0, far = 0;
      for (int other = max(line - SUPPORT_LINES, 0); other <= min(line + SUPPORT_LINES, LINES - 1); other++)
        near += fabsf(edges[other] - result) <= max_jump, far += fabsf(edges[other] - result) > max_jump;
      if (far > near && fabsf(median(edges, line, SUPPORT_LINES) - result) > max_jump) result = UNKNOWN;
    }
    surface[line] = result;
  }
}

KERNEL slab_mean(const float* values, int depths, const float* surface, int top, int bottom, float* means) {
  __shared__ float slab[2];
  if (LEADER) slab[0] = slab[1] = 0;
  __syncthreads();
  if (surface[blockIdx.x] >= 0 && surface[blockIdx.x] < depths) {
    const int first = (int)rintf(surface[blockIdx.x]) + top;
    float sum = 0, count = 0;
    EACH(index, min(bottom - top, depths - first)) {
      const float value = values[at_line(depths) + first + index];
      if (known(value)) sum += value, count += 1;
    }
    atomicAdd(slab, sum), atomicAdd(slab + 1, count);
  }
  __syncthreads();
  if (LEADER) means[blockIdx.x] = 2 * slab[1] >= bottom - top ? slab[0] / slab[1] : UNKNOWN;
}
