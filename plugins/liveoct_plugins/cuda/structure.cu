// structure/noise.py, structure/surface.py and structure/en_face.py.

// A block for each row of tiles. `tiles` is (frame, depth, row).
KERNEL tile_means(const float* intensity, const float* white, int rows, int tiles_down, float* tiles) {
  __shared__ float sums[DEPTHS], counts[DEPTHS];
  const int frame = blockIdx.x / rows, row = blockIdx.x % rows, first = (long long)row * LINES / rows;
  EACH(depth, DEPTHS) {
    float sum = 0, count = 0;
    for (int line = first; line < min(first + TILE, LINES); line++) {
      const float value = intensity[((long long)frame * LINES + line) * DEPTHS + depth];
      if (value < ENDLESS) sum += value, count += 1;
    }
    sums[depth] = sum / white[depth], counts[depth] = count;
  }
  __syncthreads();
  EACH(tile, tiles_down) {
    float sum = 0, count = 0;
    for (int depth = DC_PIXELS + tile * TILE; depth < min(DC_PIXELS + (tile + 1) * TILE, DEPTHS); depth++)
      sum += sums[depth], count += counts[depth];
    tiles[(frame * tiles_down + tile) * rows + row] = 2 * count >= TILE * min(LINES, TILE) ? sum / count : ENDLESS;
  }
}

__device__ float least(const float* values, int count) {
  float result = values[0];
  for (int index = 1; index < count; index++) result = fminf(result, values[index]);
  return result;
}

__device__ float mean(const float* values, int count) {
  float sum = 0;
  for (int index = 0; index < count; index++) sum += values[index];
  return sum / count;
}

// All threads call this, and the leader gets the edge. `*found` tells them all whether there is one.
__device__ int edge_of(const float* snr, float min_snr, int thickness, bool* found) {
  __shared__ float lasting[DEPTHS];
  __shared__ int peak_bits, start;
  const int count = DEPTHS - thickness + 1;
  __syncthreads();
  if (LEADER) peak_bits = 0, start = count - 1;
  __syncthreads();
  float most = 0;
  EACH(depth, count) most = fmaxf(most, lasting[depth] = least(snr + depth, thickness));
  atomicMax(&peak_bits, __float_as_int(most));
  __syncthreads();
  const float peak = __int_as_float(peak_bits);
  if (!(*found = peak >= min_snr)) return -1;
  const float threshold = fmaxf(min_snr, peak / powf(fminf(peak, MAX_RANGE), 1 - RANGE_SHARE));
  EACH(depth, count) {
    if (lasting[depth] >= threshold) {
      atomicMin(&start, depth);
      break;
    }
  }
  __syncthreads();
  if (!LEADER) return -1;
  const float level = EDGE_SHARE * mean(snr + start, thickness);
  int edge = start;
  while (snr[edge] < level) edge++;
  for (int above = start - 1; above > max(start - 2 * thickness, -1) && edge - above <= MAX_DARK_PX; above--)
    if (snr[above] >= fmaxf(level, min_snr)) edge = above;
  return edge;
}

KERNEL find_edges(const float* intensity, const float* floor, int floor_stride, const float* searched, float min_snr,
                  int thickness, float* edges) {
  __shared__ float snr[DEPTHS], own[DEPTHS];
  __shared__ int usable[2 * NEIGHBOURS + 1], settled;
  const int line = blockIdx.x % LINES;
  floor += (long long)(blockIdx.x / LINES) * floor_stride;
  EACH(index, 2 * NEIGHBOURS + 1) usable[index] = 0;
  if (LEADER) edges[blockIdx.x] = UNKNOWN, settled = 0;
  __syncthreads();
  EACH(depth, DEPTHS) {
    const float inverse_floor = searched[depth] / floor[depth];
    float sum = 0;
    for (int offset = -NEIGHBOURS; offset <= NEIGHBOURS; offset++) {
      if (line + offset < 0 || line + offset >= LINES) continue;
      const float value = intensity[at_line(DEPTHS) + offset * DEPTHS + depth];
      const bool valid = value >= 0 && value < ENDLESS;
      const float ratio = valid ? fminf(value * inverse_floor, 1e30f) : 0;
      if (valid) usable[offset + NEIGHBOURS] = 1;
      if (!offset) own[depth] = ratio;
      sum += ratio;
    }
    snr[depth] = sum;
  }
  __syncthreads();
  if (!usable[NEIGHBOURS] || DEPTHS < thickness) return;
  int lines = 0;
  for (int index = 0; index <= 2 * NEIGHBOURS; index++) lines += usable[index];
  EACH(depth, DEPTHS) snr[depth] *= 1.0f / lines;
  for (int attempt = 0; attempt < 2 && !settled; attempt++) {
    bool found;
    const int edge = edge_of(attempt ? own : snr, min_snr, thickness, &found);
    if (!found) return;
    if (LEADER && mean(own + edge, min(OWN_DEPTH_PX, DEPTHS - edge)) >= fminf(OWN_SNR, min_snr))
      edges[blockIdx.x] = edge, settled = 1;
    __syncthreads();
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
