/*
 * Every process posts a card: its status, and its note or the start of it. In a small job, or with
 * an allgather, each reads all the cards and judges for itself. In a large one the first process
 * alone does, and posts the verdict, so that the job's requests grow only as its size does.
 */
#include "am/boot/boot.h"
#include "am/boot/launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOTE_MAX ((size_t)256 << 20)

/* Every version starts with this, at this size, so that a mismatch can be reported. */
struct card {
    int32_t status;
    uint32_t size;
    char bytes[376]; /* enough for an introduction */
};

struct verdict {
    int process;      /* whose failure it is */
    struct card card; /* on success, with the size of the longest note */
};

enum key { KEY_CARD, KEY_LONG_NOTE, KEY_VERDICT, KEYS };

static unsigned key_of(const struct boot *boot, enum key key)
{
    return boot->round * KEYS + key;
}

static struct card make_card(int status, const void *note, size_t size)
{
    struct card card = {status, status < 0 ? 0 : (uint32_t)size, {0}};
    if (status < 0)
        snprintf(card.bytes, sizeof card.bytes, "%s", am_last_error());
    else if (size)
        memcpy(card.bytes, note, size < sizeof card.bytes ? size : sizeof card.bytes);
    return card;
}

static int read_card(const struct boot *boot, int process, struct card *card)
{
    int status = AM_OK;
    if (boot->by_launcher)
        status = ami_launcher_get(process, key_of(boot, KEY_CARD), card, sizeof *card);
    else
        *card = boot->cards[process];
    if (status == AM_OK && (card->status < AM_ERR_SYSTEM || card->size > NOTE_MAX))
        return fail_malformed(process);
    return status;
}

/* Another transport is tried after AM_ERR_CONFIG, so any other failure goes before that. */
static struct verdict judge(const struct boot *boot)
{
    struct verdict verdict = {0};
    struct card card, *worst = &verdict.card;
    for (int process = 0; process < boot->size; process++) {
        int status = read_card(boot, process, &card);
        if (status < 0)
            return (struct verdict){process, make_card(status, NULL, 0)};
        if (worst->status >= 0 && card.status >= 0) {
            worst->status |= card.status;
            worst->size = card.size > worst->size ? card.size : worst->size;
        } else if (card.status < 0 && card.status != worst->status &&
                   (worst->status >= 0 || worst->status == AM_ERR_CONFIG)) {
            verdict = (struct verdict){process, card};
        }
    }
    return verdict;
}

static int exchange_by_launcher(struct boot *boot, const struct card *card, const void *note,
                                struct verdict *verdict)
{
    boot->round = ami_launcher_next_round();
    size_t long_size = card->size > sizeof card->bytes ? card->size : 0;
    int status = ami_launcher_put(key_of(boot, KEY_LONG_NOTE), note, long_size, NULL);
    if (status == AM_OK)
        status = ami_launcher_put(key_of(boot, KEY_CARD), card, sizeof *card, &boot->timeout_s);
    if (status < 0)
        return status;
    bool all_judge = ami_launcher_has_small_job();
    if (all_judge || boot->rank == 0)
        *verdict = judge(boot);
    if (all_judge)
        return AM_OK;
    status = ami_launcher_put(key_of(boot, KEY_VERDICT), verdict,
                              boot->rank == 0 ? sizeof *verdict : 0, &boot->timeout_s);
    if (status < 0 || boot->rank == 0)
        return status;
    return ami_launcher_get(0, key_of(boot, KEY_VERDICT), verdict, sizeof *verdict);
}

static int allgather(const struct boot *boot, const void *mine, void *all, size_t size)
{
    int result = boot->caller.allgather(mine, all, size, boot->caller.user);
    if (result != 0)
        return ami_fail(AM_ERR_PEER,
                        "another rank could not start, or the caller's allgather failed (it "
                        "returned %d)",
                        result);
    return AM_OK;
}

static int gather_cards(struct boot *boot, const struct card *card, struct verdict *verdict)
{
    if (!boot->cards && !(boot->cards = calloc((size_t)boot->size, sizeof *card)))
        return ami_fail_errno("allocating for the start-up allgather");
    int status = allgather(boot, card, boot->cards, sizeof *card);
    if (status == AM_OK)
        *verdict = judge(boot);
    return status;
}

static int exchange_by_allgather(struct boot *boot, const struct card *card, const void *note,
                                 struct verdict *verdict)
{
    int status = gather_cards(boot, card, verdict);
    if (status < 0 || verdict->card.size <= sizeof card->bytes)
        return status;
    boot->stride = verdict->card.size;
    free(boot->long_notes);
    boot->long_notes = calloc((size_t)boot->size + 1, boot->stride);
    /* The cards go round again, so that nobody waits for a process that lacks the memory. */
    struct card again = *card;
    if (!boot->long_notes)
        again = make_card(ami_fail_errno("allocating for the start-up allgather"), NULL, 0);
    status = gather_cards(boot, &again, verdict);
    if (status < 0 || verdict->card.status < 0 || !boot->long_notes)
        return status;
    char *mine = memcpy(boot->long_notes + (size_t)boot->size * boot->stride, note, card->size);
    return allgather(boot, mine, boot->long_notes, boot->stride);
}

int ami_exchange(struct boot *boot, int status, const void *note, size_t size)
{
    struct card card = make_card(status, note, size);
    struct verdict verdict = {0};
    int outcome = boot->by_launcher ? exchange_by_launcher(boot, &card, note, &verdict)
                                    : exchange_by_allgather(boot, &card, note, &verdict);
    boot->broken = outcome < 0;
    if (boot->broken)
        return outcome;
    /* A process that failed in the same way keeps its own words. */
    if (verdict.card.status >= 0 || verdict.card.status == status)
        return verdict.card.status;
    return ami_fail(verdict.card.status, "rank %d could not start: %.*s", verdict.process,
                    (int)sizeof card.bytes, verdict.card.bytes);
}

int ami_read_note(const struct boot *boot, int process, void **note, size_t *size)
{
    struct card card;
    int status = read_card(boot, process, &card);
    if (status < 0)
        return status;
    void *copy = malloc(card.size + 1);
    if (!copy)
        return ami_fail_errno("allocating for start-up data");
    if (card.size <= sizeof card.bytes)
        memcpy(copy, card.bytes, card.size);
    else if (boot->by_launcher)
        status = ami_launcher_get(process, key_of(boot, KEY_LONG_NOTE), copy, card.size);
    else
        memcpy(copy, boot->long_notes + (size_t)process * boot->stride, card.size);
    if (status < 0) {
        free(copy);
        return status;
    }
    *note = copy;
    *size = card.size;
    return AM_OK;
}

void ami_boot_close(struct boot *boot)
{
    free(boot->cards);
    free(boot->long_notes);
}
