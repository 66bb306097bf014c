// reconstruction/transform.py, before and after cuFFT.

// `weights` is (tap, output). `background_stride` is 0 where all frames share one background.
KERNEL resample(const SAMPLE* spectra, const float* background, int background_stride, const float* limits,
                const int* first, const float* weights, const float2* factors, float2* fields, unsigned char* flags) {
  __shared__ float fringe[SAMPLES];
  __shared__ int clipped, broken, varies;
  if (LEADER) clipped = broken = varies = 0;
  __syncthreads();
  spectra += at_line(SAMPLES);
  background += (long long)(blockIdx.x / LINES) * background_stride;
  const float first_count = spectra[0];
  EACH(sample, SAMPLES) {
    const float count = spectra[sample];
    fringe[sample] = count - background[sample];
    if (count <= limits[sample] || count >= limits[SAMPLES + sample]) clipped = 1;
    if (!(fabsf(count) < LARGEST_SAMPLE)) broken = 1;
    if (count != first_count) varies = 1;
  }
  __syncthreads();
  if (LEADER) {
    const bool flat = !varies && first_count < limits[SAMPLES];
    flags[blockIdx.x] |= broken ? NOT_FINITE : flat ? NO_SIGNAL : clipped ? SATURATED : 0;
  }
  EACH(output, LENGTH) {
    const float* near = fringe + first[output];
    float value = 0;
    for (int tap = 0; tap < TAPS; tap++) value += weights[tap * LENGTH + output] * near[tap];
    fields[at_line(LENGTH) + output] = make_float2(value * factors[output].x, value * factors[output].y);
  }
}

KERNEL power(const float2* fields, const float* gain, const unsigned char* flags, float* intensity) {
  EACH(depth, DEPTHS) {
    const float2 field = fields[at_line(LENGTH) + depth];
    const float value = (field.x * field.x + field.y * field.y) * gain[depth];
    intensity[at_line(DEPTHS) + depth] = flags[blockIdx.x] ? UNKNOWN : value;
  }
}
