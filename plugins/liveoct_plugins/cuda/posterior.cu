// attenuation/speckle.py and attenuation/local_prior.py. Cells are stored as (frame, row, quantity, column).

#define ROWS ((LINES + CELL_LINES - 1) / CELL_LINES)
#define COLUMNS ((DEPTHS + CELL_PX - 1) / CELL_PX)
#define WINDOW_LINES min(CELLS_ACROSS * CELL_LINES, LINES)
#define WINDOW_PX (CELLS_ACROSS * CELL_PX)
enum { COUNT, SUM, NOISE, NOISE_SQUARED, CELL_SQUARES, CELLS };
enum { MEAN, ERROR, SCATTER };

// A block for each frame and probe. A probe is a lag across lines and a lag along depth.
KERNEL correlations(const float* mu, const float* noise, const float* other_mu, const float* other_noise,
                    const int* probes, int probe_count, float* results) {
  __shared__ float sums[2];
  if (LEADER) sums[0] = sums[1] = 0;
  __syncthreads();
  const int line_lag = probes[blockIdx.x % probe_count * 2], depth_lag = probes[blockIdx.x % probe_count * 2 + 1];
  const int lines = LINES - line_lag, depths = DEPTHS - depth_lag, step = max(lines / SAMPLED_LINES, 1);
  float sum = 0, count = 0;
  EACH(sampled, (lines + step - 1) / step) {
    const long long one = ((long long)(blockIdx.x / probe_count) * LINES + sampled * step) * DEPTHS;
    const long long two = one + line_lag * DEPTHS + depth_lag;
    int top = 0;
    while (top < depths && isnan(mu[one + top])) top += SEARCH_STEP_PX;
    for (int depth = top; depth < min(top + SAMPLED_DEPTHS, depths); depth++) {
      const float a = mu[one + depth] + noise[one + depth], b = other_mu[two + depth] + other_noise[two + depth];
      if (a >= 0 && b >= 0 && a + b > 0) sum += fabsf(a - b) / (a + b), count += 1;
    }
  }
  atomicAdd(sums, sum), atomicAdd(sums + 1, count);
  __syncthreads();
  const float mean = sums[1] ? sums[0] / sums[1] : 0, s = fminf(mean / (1 - mean), 1);
  if (LEADER) results[blockIdx.x] = 1 - s * s;
}

// `found` holds the correlations at lags of 1, 2, 4 and so on.
__device__ float adjacent(const float* found, int window) {
  int lag = 1;
  for (; *found >= MEASURABLE && 2 * lag < window; found++) lag *= 2;
  return powf(*found, 1.0f / (lag * lag));
}

__device__ float pixels_per_sample(float adjacent, int window) {
  float factor = 1;
  for (int lag = 1; lag < window; lag++) factor += 2 * (1 - (float)lag / window) * powf(adjacent, lag * lag);
  return factor;
}

// A block for each frame: pixels per sample across and down, in a neighbourhood and in a cell.
KERNEL sample_sizes(const float* found, float* sizes) {
  EACH(index, 4) {
    const bool down = index % 2, in_cell = index / 2;
    const int window = down ? WINDOW_PX : WINDOW_LINES, cell = down ? CELL_PX : CELL_LINES;
    const float neighbours = adjacent(found + at_line(2 * LAGS) + down * LAGS, window);
    sizes[at_line(4) + index] = pixels_per_sample(neighbours, in_cell ? cell : window);
  }
}

// From here to `update`, a block for each row of cells.
KERNEL cell_sums(const float* mu, const float* noise, float* cells) {
  __shared__ float by_depth[4][DEPTHS];
  const int frame = blockIdx.x / ROWS, row = blockIdx.x % ROWS;
  EACH(depth, DEPTHS) {
    float n = 0, s = 0, v = 0, vv = 0;
    for (int line = row * CELL_LINES; line < min((row + 1) * CELL_LINES, LINES); line++) {
      const long long at = ((long long)frame * LINES + line) * DEPTHS + depth;
      if (known(mu[at] + noise[at])) n += 1, s += mu[at], v += noise[at], vv += noise[at] * noise[at];
    }
    by_depth[COUNT][depth] = n, by_depth[SUM][depth] = s, by_depth[NOISE][depth] = v, by_depth[NOISE_SQUARED][depth] = vv;
  }
  __syncthreads();
  EACH(column, COLUMNS) {
    float sums[6] = {};
    for (int depth = column * CELL_PX; depth < min((column + 1) * CELL_PX, DEPTHS); depth++)
      for (int quantity = 0; quantity < 4; quantity++) sums[quantity] += by_depth[quantity][depth];
    sums[CELL_SQUARES] = sums[SUM] * sums[SUM] / fmaxf(sums[COUNT], 1), sums[CELLS] = fminf(sums[COUNT], 1);
    for (int quantity = 0; quantity < 6; quantity++) cells[at_line(6 * COLUMNS) + quantity * COLUMNS + column] = sums[quantity];
  }
}

KERNEL neighbourhoods(const float* cells, const float* sizes, const float* looks, float* moments) {
  __shared__ float across[6][COLUMNS];
  const int frame = blockIdx.x / ROWS, row = blockIdx.x % ROWS;
  EACH(index, 6 * COLUMNS) {
    float sum = 0;
    for (int offset = max(-REACH, -row); offset <= min(REACH, ROWS - 1 - row); offset++)
      sum += cells[at_line(6 * COLUMNS) + offset * 6 * COLUMNS + index];
    across[index / COLUMNS][index % COLUMNS] = sum;
  }
  __syncthreads();
  sizes += 4 * frame, moments += at_line(3 * COLUMNS);
  const float noise_share = sizes[1] / looks[frame], speckle_share = noise_share * sizes[0];
  const float cell_share = sizes[2] * sizes[3] / looks[frame];
  EACH(column, COLUMNS) {
    float sums[6] = {};
    for (int other = max(column - REACH, 0); other <= min(column + REACH, COLUMNS - 1); other++)
      for (int quantity = 0; quantity < 6; quantity++) sums[quantity] += across[quantity][other];
    const float n = sums[COUNT], m = sums[SUM] / n, x = 2 * WINDOW_PX * PITCH_MM * fabsf(m);
    const float noise = (2 * fabsf(m) * sums[NOISE] + sums[NOISE_SQUARED]) / n;
    const float by_chance = CHANCE_SCATTER * cell_share * (m * m + noise) * sums[CELLS] / n;
    const float speckle = m * m / (1 + x * (0.5f + x * 0.1f));
    const float error = speckle * fminf(speckle_share / n, 1) + noise * fminf(noise_share / n, 1);
    moments[MEAN * COLUMNS + column] = m, moments[ERROR * COLUMNS + column] = INTERPOLATION_GAIN * error;
    moments[SCATTER * COLUMNS + column] = (sums[CELL_SQUARES] - n * m * m) / n - by_chance;
  }
}

__device__ float step(const float* one, const float* two) {
  const float difference = *one - *two;
  return fmaxf(difference * difference - CHANCE_STEP * (one[ERROR * COLUMNS] + two[ERROR * COLUMNS]), 0) / 4;
}

KERNEL priors(const float* moments, float2* prior) {
  const int row = blockIdx.x % ROWS, left = max(-REACH, -row), right = min(REACH, ROWS - 1 - row);
  EACH(column, COLUMNS) {
    const float* cell = moments + at_line(3 * COLUMNS) + column;
    const float steps = step(cell + left * 3 * COLUMNS, cell + right * 3 * COLUMNS) +
                        step(cell + max(-REACH, -column), cell + min(REACH, COLUMNS - 1 - column));
    const float variance = cell[ERROR * COLUMNS] + METHOD_ERROR_PER_MM * METHOD_ERROR_PER_MM;
    prior[at_line(COLUMNS) + column] =
        isnan(*cell) ? make_float2(0, 0) : make_float2(fmaxf(*cell, 0), variance + fmaxf(cell[SCATTER * COLUMNS], steps));
  }
}

__device__ float2 between(float2 a, float2 b, float share) {
  return make_float2(a.x + share * (b.x - a.x), a.y + share * (b.y - a.y));
}

KERNEL update(const float* mu, const float* noise, const float2* prior, const float* all_looks, float* mean, float* std) {
  const int frame = blockIdx.x / LINES;
  const float looks = all_looks[frame], across = fminf(fmaxf((blockIdx.x % LINES + 0.5f) / CELL_LINES - 0.5f, 0), ROWS - 1);
  const float2* one = prior + ((long long)frame * ROWS + (int)across) * COLUMNS;
  const float2* two = one + ((int)across < ROWS - 1) * COLUMNS;
  EACH(depth, DEPTHS) {
    const long long at = at_line(DEPTHS) + depth;
    float result = UNKNOWN, width = UNKNOWN;
    if (!isnan(mu[at])) {
      const float down = fminf(fmaxf((depth + 0.5f) / CELL_PX - 0.5f, 0), COLUMNS - 1), v = noise[at];
      const int above = down, beneath = min(above + 1, COLUMNS - 1);
      const float2 local = between(between(one[above], one[beneath], down - above),
                                   between(two[above], two[beneath], down - above), across - (int)across);
      const float m = local.x, variance = local.y, spread = (m + v) * (m + v) + looks * variance + 1e-20f;
      result = m + looks * variance / (spread + variance) * (mu[at] - m);
      width = fabsf(result + v) * sqrtf(variance / spread);
    }
    mean[at] = result < 0 ? 0 : result, std[at] = width;
  }
}
