/* An allgather of any sizes that also carries failures, on the launcher's fixed-size one. */
#include "am/wiring.h"

#include <stdlib.h>
#include <string.h>

#define EXCHANGE_MAX ((size_t)16 << 20)

/* Every version starts with this, at this size, so that a mismatch can be reported. */
struct card {
    int32_t status;
    uint32_t size;
    char bytes[376]; /* enough for an introduction, which then takes one round */
};

static int gather_in_full(struct boot *boot, struct span mine, size_t longest,
                          struct exchanged *all)
{
    size_t count = (size_t)boot->size;
    char *storage = calloc(count + 1, longest);
    if (!storage)
        return ami_fail_errno("allocating for the exchange of addresses");
    memcpy(storage + count * longest, mine.data, mine.size);
    free(all->storage);
    all->storage = storage;
    for (size_t i = 0; i < count; i++)
        all->spans[i].data = storage + i * longest;
    return boot->allgather(boot, storage + count * longest, storage, longest);
}

static int gather(struct boot *boot, int status, struct span mine, struct exchanged *all)
{
    struct card card = {status, (uint32_t)mine.size, {0}};
    memcpy(card.bytes, mine.data, smaller(mine.size, sizeof card.bytes));
    struct card *cards = all->storage = calloc((size_t)boot->size, sizeof card);
    all->spans = calloc((size_t)boot->size, sizeof *all->spans);
    if (!cards || !all->spans)
        return ami_fail_errno("allocating for the exchange of addresses");
    int outcome = boot->allgather(boot, &card, cards, sizeof card);
    if (outcome < 0)
        return outcome;
    size_t longest = 0;
    int failed = -1, failure = AM_OK;
    for (int i = boot->size - 1; i >= 0; i--) {
        all->spans[i] = (struct span){cards[i].bytes, cards[i].size};
        longest = cards[i].size > longest ? cards[i].size : longest;
        failed = cards[i].status ? i : failed;
        failure = cards[i].status ? cards[i].status : failure;
    }
    if (longest > EXCHANGE_MAX || failure > 0 || failure < AM_ERR_SYSTEM)
        return ami_fail(AM_ERR_CONFIG, "the start-up allgather returned damaged data");
    if (longest > sizeof card.bytes)
        outcome = gather_in_full(boot, mine, pad8(longest), all);
    if (outcome < 0 || failed < 0)
        return outcome;
    return ami_fail(failure, "rank %d could not start: %.*s", failed, (int)all->spans[failed].size,
                    (const char *)all->spans[failed].data);
}

int ami_exchange(struct boot *boot, int status, struct span mine, struct exchanged *all)
{
    char text[ERROR_TEXT_MAX];
    if (status < 0) {
        mine = (struct span){text, strlen(am_last_error())};
        memcpy(text, am_last_error(), mine.size + 1);
    }
    *all = (struct exchanged){0};
    int outcome = gather(boot, status, mine, all);
    if (status < 0)
        outcome = ami_fail(status, "%s", text);
    if (outcome < 0)
        ami_exchanged_free(all);
    return outcome;
}

int ami_agree(struct boot *boot, int status)
{
    struct exchanged all;
    status = ami_exchange(boot, status, (struct span){"", 0}, &all);
    ami_exchanged_free(&all);
    return status;
}

void ami_exchanged_free(struct exchanged *all)
{
    free(all->spans);
    free(all->storage);
    *all = (struct exchanged){0};
}
