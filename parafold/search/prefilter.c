/* The best ungapped score of a profile in each record of FASTA text. prefilter.py compiles and calls it. */

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX512BW__
typedef __m512i vector;
#define SIMD(name) _mm512_##name
#define LOAD(address) _mm512_loadu_si512(address)
#else
typedef __m256i vector;
#define SIMD(name) _mm256_##name
#define LOAD(address) _mm256_loadu_si256((const vector *)(address))
#endif

enum { LANES = sizeof(vector), BAND = 4, FOREIGN = 254, SPACE = 255 };

/* Splits text that starts with '>' into records. Record r is text[text_starts[r] : text_starts[r + 1]], and its
   residues are codes[code_starts[r] : code_starts[r + 1]]. A record with a foreign character gets no residues. */
void digitize(const uint8_t *text, int64_t size, const uint8_t *code_of, uint8_t *codes, int64_t *text_starts,
              int64_t *code_starts) {
    int64_t at = 0, count = 0;
    while (at < size) {
        const int64_t first = count;
        int is_foreign = 0;
        *text_starts++ = at;
        *code_starts++ = first;
        for (int is_header = 1; at < size && (is_header || text[at] != '>'); is_header = 0) {
            const uint8_t *newline = memchr(text + at, '\n', size - at);
            const int64_t end = newline ? newline - text + 1 : size;
            for (; !is_header && at < end; at++) {
                const uint8_t code = code_of[text[at]];
                codes[count] = code;
                count += code < FOREIGN;
                is_foreign |= code == FOREIGN;
            }
            at = end;
        }
        if (is_foreign) count = first;
    }
    *text_starts = size;
    *code_starts = count;
}

/* Follows `vectors` * LANES neighbouring diagonals down a sequence, each in a lane of its own. A lane holds its score
   minus 128, so saturation is the restart at 0. A diagonal that leaves the profile's end comes back at its start. */
static inline __attribute__((always_inline)) vector best_in_band(const uint8_t *codes, int64_t length,
                                                                 const int8_t *scores, int64_t width, int vectors) {
    vector running[BAND], best[BAND];
    for (int v = 0; v < BAND; v++) running[v] = best[v] = SIMD(set1_epi8)(INT8_MIN);
    for (int64_t done = 0; done < length; done += width) {
        const int64_t steps = length - done < width ? length - done : width;
        for (int64_t step = 0; step < steps; step++) {
            const int8_t *row = scores + codes[done + step] * 2 * width + step;
            for (int v = 0; v < vectors; v++) {
                running[v] = SIMD(adds_epi8)(running[v], LOAD(row + v * LANES));
                best[v] = SIMD(max_epi8)(best[v], running[v]);
            }
        }
    }
    return SIMD(max_epi8)(SIMD(max_epi8)(best[0], best[1]), SIMD(max_epi8)(best[2], best[3]));
}

/* `scores` is [code, 2 * width]: the profile twice over, with `width` a multiple of 64. Results saturate at 255. */
void best_scores(const uint8_t *codes, const int64_t *code_starts, int64_t records, const int8_t *scores,
                 int64_t width, uint8_t *results) {
    for (int64_t record = 0; record < records; record++) {
        const uint8_t *first = codes + code_starts[record];
        const int64_t length = code_starts[record + 1] - code_starts[record];
        vector best = SIMD(set1_epi8)(INT8_MIN), found;
        for (int64_t start = 0; start < width; start += BAND * LANES) {
            switch ((width - start) / LANES) { /* a constant count keeps the lanes in registers */
            case 1: found = best_in_band(first, length, scores + start, width, 1); break;
            case 2: found = best_in_band(first, length, scores + start, width, 2); break;
            case 3: found = best_in_band(first, length, scores + start, width, 3); break;
            default: found = best_in_band(first, length, scores + start, width, BAND);
            }
            best = SIMD(max_epi8)(best, found);
        }
        int8_t lanes[LANES], most = INT8_MIN;
        memcpy(lanes, &best, LANES);
        for (int lane = 0; lane < LANES; lane++) most = lanes[lane] > most ? lanes[lane] : most;
        results[record] = most - INT8_MIN;
    }
}
