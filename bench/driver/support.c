#include "bench/driver/support.h"

#include "cli/quantile.h"

#define WORD sizeof(uint64_t)

double job_max(struct job *job, double value)
{
    double all[job->ranks];
    backend_allgather(job, &value, all, sizeof value);
    return quantile_of(all, (size_t)job->ranks, 1);
}

uint64_t job_xor(struct job *job, uint64_t value)
{
    uint64_t all[job->ranks];
    backend_allgather(job, &value, all, sizeof value);
    uint64_t combined = 0;
    for (int rank = 0; rank < job->ranks; rank++)
        combined ^= all[rank];
    return combined;
}

uint64_t pattern_key(const struct trial *trial, int rank, int block)
{
    return scramble(scramble(trial->seed) + ((uint64_t)rank << 32) + (uint64_t)block);
}

void pattern_fill(char *data, size_t size, uint64_t key)
{
    for (size_t i = 0; i < size / WORD; i++)
        memcpy(data + i * WORD, &(uint64_t){pattern_word(key, i)}, WORD);
    memcpy(data + size - size % WORD, &(uint64_t){pattern_word(key, size / WORD)}, size % WORD);
}

bool pattern_matches(const char *data, size_t size, uint64_t key)
{
    for (size_t i = 0; i < size / WORD; i++)
        if (load_word(data + i * WORD) != pattern_word(key, i))
            return false;
    uint64_t last = pattern_word(key, size / WORD);
    return memcmp(data + size - size % WORD, &last, size % WORD) == 0;
}

uint64_t pattern_sum(size_t size, uint64_t key)
{
    uint64_t last = pattern_word(key, size / WORD);
    uint64_t sum = read_long_buffer((const char *)&last, size % WORD);
    for (size_t i = 0; i < size / WORD; i++)
        sum += pattern_word(key, i);
    return sum;
}

uint64_t read_long_buffer(const char *data, size_t size)
{
    /* Independent sums, so that the loads and not the additions set the pace. */
    uint64_t sums[4] = {0};
    size_t done = 0;
    for (; done + sizeof sums <= size; done += sizeof sums) {
        sums[0] += load_word(data + done);
        sums[1] += load_word(data + done + WORD);
        sums[2] += load_word(data + done + 2 * WORD);
        sums[3] += load_word(data + done + 3 * WORD);
    }
    uint64_t sum = sums[0] + sums[1] + sums[2] + sums[3];
    for (; done + WORD <= size; done += WORD)
        sum += load_word(data + done);
    for (; done < size; done++)
        sum += (unsigned char)data[done];
    return sum;
}

void compute_slice(void)
{
    volatile uint64_t kept = 1;
    uint64_t value = kept;
    for (int i = 0; i < 256; i++)
        value = scramble(value);
    kept = value;
}
