/*
 * Checks the launcher's allgather byte for byte, at sizes around its chunk boundaries and with
 * seeded contents. am_init chooses its own sizes, so this calls the layer below it.
 */
#include "am/boot/boot.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST = 48 << 10, MAX_RANKS = 4, ROUNDS = 24 };

/* Random bytes, then a run of zeros of any length, which the wire leaves out. */
static void fill(unsigned char *bytes, size_t size, int rank, unsigned round)
{
    unsigned seed = round * MAX_RANKS + (unsigned)rank;
    size_t used = rank == 0 ? size : (size_t)rand_r(&seed) % (size + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = i < used ? (unsigned char)rand_r(&seed) : 0;
}

int main(void)
{
    static const size_t edges[] = {1, 8, 319, 320, 321, 640, 641, LARGEST};
    static unsigned char mine[LARGEST];
    static unsigned char all[LARGEST * MAX_RANKS];
    struct boot boot;
    if (ami_boot_open(NULL, &boot) < 0 || boot.size > MAX_RANKS)
        errx(1, "%s", am_last_error());
    unsigned seed = 1;
    for (unsigned round = 0; round < ROUNDS; round++) {
        size_t size =
            round < sizeof edges / sizeof *edges ? edges[round] : 1 + (size_t)rand_r(&seed) % 2000;
        fill(mine, size, boot.rank, round);
        memset(all, 0xff, sizeof all);
        if (boot.allgather(&boot, mine, all, size) < 0)
            errx(1, "%s", am_last_error());
        for (int rank = 0; rank < boot.size; rank++) {
            fill(mine, size, rank, round);
            if (memcmp(mine, all + size * (size_t)rank, size) != 0)
                errx(1, "rank %d's %zu bytes came out wrong", rank, size);
        }
    }
    printf("joined as %d of %d\n", boot.rank, boot.size);
    return 0;
}
