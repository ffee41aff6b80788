/*
 * Checks the start-up exchange byte for byte, at sizes around its entry's and chunks' boundaries
 * and with seeded contents. am_init chooses its own sizes, so this calls the layer below it.
 */
#include "am/boot/boot.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 48 << 10, MAX_RANKS = 4, ROUNDS = 24 };

/* Rank 0's bytes are random. The others have runs of zeros, which the wire shortens. */
static size_t fill(unsigned char *bytes, int rank, unsigned round)
{
    static const size_t edges[] = {0, 1, 8, 311, 312, 313, 376, 377, 640, 641, LARGEST};
    unsigned seed = round * MAX_RANKS + (unsigned)rank;
    size_t size =
        round < sizeof edges / sizeof *edges ? edges[round] : (size_t)rand_r(&seed) % 2000;
    int blank = 0;
    for (size_t i = 0; i < size; i++) {
        blank ^= rank > 0 && rand_r(&seed) % 16 == 0;
        bytes[i] = blank ? 0 : (unsigned char)rand_r(&seed);
    }
    return size;
}

/* Mostly AM_OK, so that a single process often decides the result. */
static int draw_status(int rank, unsigned round)
{
    static const int statuses[] = {1, 1, AM_ERR_CONFIG, AM_ERR_NOMEM};
    unsigned seed = round * MAX_RANKS + (unsigned)rank;
    size_t choice = (size_t)rand_r(&seed) % 16;
    return choice < sizeof statuses / sizeof *statuses ? statuses[choice] : AM_OK;
}

static void check_agreement(struct boot *boot, unsigned round)
{
    int wanted = AM_OK;
    for (int rank = 0; rank < boot->size; rank++) {
        int status = draw_status(rank, round);
        if (status != AM_OK && (wanted >= 0 || status == AM_ERR_NOMEM))
            wanted = status;
    }
    int agreed = ami_agree(boot, draw_status(boot->rank, round));
    if (agreed != wanted)
        errx(1, "round %u gave %d, not %d: %s", round, agreed, wanted, am_last_error());
}

int main(void)
{
    static unsigned char wanted[LARGEST];
    struct boot boot;
    if (ami_boot_open(&(struct caller_boot){0}, 0, &boot) < 0 || boot.size > MAX_RANKS)
        errx(1, "%s", am_last_error());
    for (unsigned round = 0; round < ROUNDS; round++) {
        size_t size = fill(wanted, boot.rank, round);
        if (ami_exchange(&boot, 1 << boot.rank, wanted, size) != (1 << boot.size) - 1)
            errx(1, "the statuses were not combined: %s", am_last_error());
        for (int rank = 0; rank < boot.size; rank++) {
            void *value;
            if (ami_read_value(&boot, rank, &value, &size) < 0)
                errx(1, "%s", am_last_error());
            if (size != fill(wanted, rank, round) || memcmp(value, wanted, size) != 0)
                errx(1, "rank %d's %zu bytes came out wrong", rank, size);
            free(value);
        }
        check_agreement(&boot, round);
    }
    ami_boot_close(&boot);
    printf("joined as %d of %d\n", boot.rank, boot.size);
    return 0;
}
