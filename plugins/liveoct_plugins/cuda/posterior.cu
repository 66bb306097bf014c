// attenuation/speckle.py, repeats.py and local_prior.py. Cells are stored as (frame, row, quantity, column).

#define ROWS ((LINES + CELL_LINES - 1) / CELL_LINES)
#define COLUMNS ((DEPTHS + CELL_PX - 1) / CELL_PX)
#define WINDOW_PX (CELLS_ACROSS * CELL_PX)
enum { COUNT, SUM, NOISE, NOISE_SQUARED, CELL_SQUARES, CELLS };
enum { MEAN, ERROR, SCATTER, PIXELS };
enum { LOOKS, SPECKLE_SHARE, NOISE_SHARE, CELL_SHARE };

__device__ int top_of(const float* mu) {
  int top = 0;
  while (top < DEPTHS && isnan(mu[top])) top += SEARCH_STEP_PX;
  return top;
}

__device__ int bottom_of(const float* mu, int top) {
  int bottom = DEPTHS - 1;
  while (bottom > top && isnan(mu[bottom])) bottom -= SEARCH_STEP_PX;
  return max(bottom + 1 - BOTTOM_PX, top);
}

// A block for each entry of each frame's table.
KERNEL differences(const float* mu, const float* noise, const float* other_mu, const float* other_noise, float* tables) {
  __shared__ float sums[2];
  if (LEADER) sums[0] = sums[1] = 0;
  __syncthreads();
  const int index = blockIdx.x % (LAGS + 2), row = blockIdx.x / (LAGS + 2) % 3, lag = index < LAGS ? 1 << index : 0;
  const long long frame = (long long)(blockIdx.x / (3 * (LAGS + 2))) * LINES * DEPTHS;
  mu += frame, noise += frame, other_mu += frame, other_noise += frame;
  const int step = max(LINES / SAMPLED_LINES, 1), size = row == NOISE_ACROSS ? BOTTOM_PX : TOP_PX;
  float apart = 0, together = 0;
  EACH(sampled, (LINES + step - 1) / step) {
    const long long line = sampled * step;
    const int top = top_of(mu + line * DEPTHS), first = row == NOISE_ACROSS ? bottom_of(mu + line * DEPTHS, top) : top;
    long long other = row == DOWN ? line : line + lag;
    int at = row == DOWN ? first + (index == LAGS ? 1 << LAGS : lag) : first;
    if (index == LAGS && row != DOWN) {
      other = (line + min(FAR_LINES, LINES / 2)) % LINES, at = top_of(other_mu + other * DEPTHS);
      if (row == NOISE_ACROSS) at = bottom_of(other_mu + other * DEPTHS, at);
    }
    for (int offset = 0; other < LINES && offset < min(size, DEPTHS - max(first, at)); offset++) {
      const long long here = line * DEPTHS + first + offset, there = other * DEPTHS + at + offset;
      const float a = (mu[here] + noise[here]) / (row == NOISE_ACROSS ? noise[here] : 1);
      const float b = (other_mu[there] + other_noise[there]) / (row == NOISE_ACROSS ? other_noise[there] : 1);
      if (fabsf(a) + fabsf(b) < LARGEST) apart += (a - b) * (a - b), together += (a + b) * (a + b);
    }
  }
  atomicAdd(sums, apart), atomicAdd(sums + 1, together);
  __syncthreads();
  if (LEADER) tables[blockIdx.x] = sums[0] / sums[1];
}

// This and `blend` take one frame.
KERNEL shift(const float* values, const int* moves, float* result) {
  const long long source = (int)blockIdx.x - moves[2 * blockIdx.x];
  EACH(depth, DEPTHS) {
    const int from = depth - moves[2 * blockIdx.x + 1];
    const bool inside = source >= 0 && source < LINES && from >= 0 && from < DEPTHS;
    result[at_line(DEPTHS) + depth] = inside ? values[source * DEPTHS + from] : UNKNOWN;
  }
}

KERNEL blend(const float* mean, const float* latest, float share, float* result) {
  EACH(depth, DEPTHS) {
    const long long at = at_line(DEPTHS) + depth;
    const float old = isnan(mean[at]) ? latest[at] : mean[at];
    result[at] = old + share * (latest[at] - old);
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

KERNEL neighbourhoods(const float* cells, const float* sizes, float* moments) {
  __shared__ float across[6][COLUMNS];
  const int frame = blockIdx.x / ROWS, row = blockIdx.x % ROWS;
  EACH(index, 6 * COLUMNS) {
    float sum = 0;
    for (int offset = max(-REACH, -row); offset <= min(REACH, ROWS - 1 - row); offset++)
      sum += cells[at_line(6 * COLUMNS) + offset * 6 * COLUMNS + index];
    across[index / COLUMNS][index % COLUMNS] = sum;
  }
  __syncthreads();
  sizes += 4 * frame, moments += at_line(4 * COLUMNS);
  const float speckle_share = sizes[SPECKLE_SHARE], noise_share = sizes[NOISE_SHARE], cell_share = sizes[CELL_SHARE];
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
    moments[PIXELS * COLUMNS + column] = n;
  }
}

__device__ float step(const float* one, const float* two) {
  const float difference = *one - *two;
  return fmaxf(difference * difference - CHANCE_STEP * (one[ERROR * COLUMNS] + two[ERROR * COLUMNS]), 0) / 4;
}

KERNEL priors(const float* moments, const float* sizes, float2* prior) {
  __shared__ float tail_shares[COLUMNS], tail_variance;
  const int row = blockIdx.x % ROWS, left = max(-REACH, -row), right = min(REACH, ROWS - 1 - row);
  moments += at_line(4 * COLUMNS);
  if (LEADER) {
    float share = 1, pixels = 0, cells = 0;
    for (int column = COLUMNS - 1; column >= 0; column--) {
      if (const float n = moments[PIXELS * COLUMNS + column]) {
        share /= 1 + 2 * CELL_PX * PITCH_MM * fmaxf(moments[MEAN * COLUMNS + column], 0);
        pixels += n / CELLS_ACROSS, cells += 1;
      }
      tail_shares[column] = share;
    }
    const float depth_mm = fmaxf(cells - 2 * REACH, 1) * CELL_PX * PITCH_MM;
    tail_variance = 4 * TAIL_LEVERAGE * fminf(sizes[blockIdx.x / ROWS * 4 + SPECKLE_SHARE] / pixels, 1) / (depth_mm * depth_mm);
  }
  __syncthreads();
  EACH(column, COLUMNS) {
    const float* cell = moments + column;
    const float steps = step(cell + left * 4 * COLUMNS, cell + right * 4 * COLUMNS) +
                        step(cell + max(-REACH, -column), cell + min(REACH, COLUMNS - 1 - column));
    const float variance = cell[ERROR * COLUMNS] + METHOD_ERROR_PER_MM * METHOD_ERROR_PER_MM + tail_shares[column] * tail_variance;
    prior[at_line(COLUMNS) + column] =
        isnan(*cell) ? make_float2(0, 0) : make_float2(fmaxf(*cell, 0), variance + fmaxf(cell[SCATTER * COLUMNS], steps));
  }
}

__device__ float2 between(float2 a, float2 b, float share) {
  return make_float2(a.x + share * (b.x - a.x), a.y + share * (b.y - a.y));
}

KERNEL update(const float* mu, const float* noise, const float2* prior, const float* sizes, float* mean, float* std) {
  const int frame = blockIdx.x / LINES;
  const float looks = sizes[4 * frame + LOOKS], across = fminf(fmaxf((blockIdx.x % LINES + 0.5f) / CELL_LINES - 0.5f, 0), ROWS - 1);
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
