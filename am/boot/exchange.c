/*
 * Every process posts an entry: its status, and its value or the start of it.
 *
 * Under a launcher, the job's requests must grow only as its size does, so not every process can
 * read every entry. Instead, one whose status is not AM_OK raises a flag, which is a key that all
 * share. Only after a failure does the first process read the entries, and announce with a second
 * fence which one counts. Where there are no flags, a large job always takes that second fence.
 */
#include "am/boot/boot.h"
#include "am/boot/launcher.h"
#include "base/common.h"
#include "base/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VALUE_MAX ((size_t)256 << 20)
#define STRIDE_UNIT 512
#define SMALL_JOB 128 /* without flags, so many processes may each read every entry */

/* Every version starts with this, at this size, so that a mismatch can be reported. */
struct entry {
    int32_t status;
    uint32_t size;
    char bytes[376];
};

struct result {
    int process; /* whose failure it is */
    struct entry entry;
};

/* FLAG_ANY stands for any status but AM_OK, and FLAG_OTHER for any but that and 1. */
enum key { KEY_ENTRY, KEY_LONG_VALUE, KEY_RESULT, KEY_LONG_RESULT, FLAG_ANY, FLAG_OTHER, KEYS };

static unsigned key_of(const struct boot *boot, enum key key)
{
    return boot->round * KEYS + key;
}

static struct entry make_entry(int status, const void *value, size_t size)
{
    struct entry entry = {status, status < 0 ? 0 : (uint32_t)size, {0}};
    if (status < 0)
        snprintf(entry.bytes, sizeof entry.bytes, "%s", am_last_error());
    else if (size)
        memcpy(entry.bytes, value, smaller(size, sizeof entry.bytes));
    return entry;
}

static size_t long_size(const struct entry *entry)
{
    return entry->size > sizeof entry->bytes ? entry->size : 0;
}

static int check_entry(const struct entry *entry, int process)
{
    return entry->status < AM_ERR_SYSTEM || entry->size > VALUE_MAX ? fail_malformed(process)
                                                                    : AM_OK;
}

static int read_entry(const struct boot *boot, int process, struct entry *entry)
{
    int status = AM_OK;
    if (boot->by_launcher)
        status = ami_launcher_get(process, key_of(boot, KEY_ENTRY), entry, sizeof *entry);
    else
        *entry = boot->entries[process];
    return status < 0 ? status : check_entry(entry, process);
}

/* Another transport is tried after AM_ERR_CONFIG, so any other failure goes before that. */
static struct result combine_entries(const struct boot *boot)
{
    struct result result = {0};
    struct entry entry, *worst = &result.entry;
    for (int process = 0; process < boot->size; process++) {
        int status = read_entry(boot, process, &entry);
        if (status < 0)
            return (struct result){process, make_entry(status, NULL, 0)};
        if (worst->status >= 0 && entry.status >= 0)
            worst->status |= entry.status;
        else if (entry.status < 0 && entry.status != worst->status &&
                 (worst->status >= 0 || worst->status == AM_ERR_CONFIG))
            result = (struct result){process, entry};
    }
    return result;
}

/* A process that failed in the same way keeps its own words. */
static int conclude(struct boot *boot, int outcome, const struct entry *own,
                    const struct result *result)
{
    const struct entry *entry = &result->entry;
    boot->broken = outcome < 0;
    if (boot->broken)
        return outcome;
    if (entry->status >= 0 || entry->status == own->status)
        return entry->status;
    return ami_fail(entry->status, "rank %d could not start: %.*s", result->process,
                    (int)sizeof entry->bytes, entry->bytes);
}

static int copy_value(const struct boot *boot, int process, const struct entry *entry,
                      enum key long_key, void **value, size_t *size)
{
    int status = AM_OK;
    void *copy = malloc(entry->size + 1);
    if (!copy)
        return ami_fail_errno("allocating for start-up data");
    if (!long_size(entry))
        memcpy(copy, entry->bytes, entry->size);
    else if (boot->by_launcher)
        status = ami_launcher_get(process, key_of(boot, long_key), copy, entry->size);
    else
        memcpy(copy, boot->long_values + (size_t)process * boot->stride, entry->size);
    if (status < 0) {
        free(copy);
        return status;
    }
    *value = copy;
    *size = entry->size;
    return AM_OK;
}

int ami_read_value(const struct boot *boot, int process, void **value, size_t *size)
{
    struct entry entry;
    int status = read_entry(boot, process, &entry);
    return status < 0 ? status : copy_value(boot, process, &entry, KEY_LONG_VALUE, value, size);
}

/* ---- Under a launcher ---- */

static int post_entry(struct boot *boot, const struct entry *entry, const void *value)
{
    boot->round = ami_launcher_next_round();
    int status = ami_launcher_put(key_of(boot, KEY_LONG_VALUE), value, long_size(entry));
    return status < 0 ? status : ami_launcher_put(key_of(boot, KEY_ENTRY), entry, sizeof *entry);
}

/* The first process's result becomes everyone's. */
static int announce(const struct boot *boot, struct result *result, const void *value)
{
    int status = AM_OK;
    if (boot->rank == 0)
        status = ami_launcher_put(key_of(boot, KEY_LONG_RESULT), value, long_size(&result->entry));
    if (boot->rank == 0 && status == AM_OK)
        status = ami_launcher_put(key_of(boot, KEY_RESULT), result, sizeof *result);
    if (status < 0 || (status = ami_launcher_fence(boot->timeout_s)) || boot->rank == 0)
        return status;
    status = ami_launcher_get(0, key_of(boot, KEY_RESULT), result, sizeof *result);
    return status < 0 ? status : check_entry(&result->entry, 0);
}

static int raise_flags(const struct boot *boot, int own_status)
{
    int status = own_status == AM_OK ? AM_OK : ami_launcher_raise_flag(key_of(boot, FLAG_ANY));
    if (status == AM_OK && own_status != AM_OK && own_status != 1)
        status = ami_launcher_raise_flag(key_of(boot, FLAG_OTHER));
    return status;
}

static int count_flags(const struct boot *boot)
{
    int any = ami_launcher_has_flag(key_of(boot, FLAG_ANY));
    int other = any > 0 ? ami_launcher_has_flag(key_of(boot, FLAG_OTHER)) : any;
    return other < 0 ? other : any + other;
}

static int exchange_by_launcher(struct boot *boot, const struct entry *entry, const void *value,
                                struct result *result)
{
    bool by_flags = ami_launcher_offers_flags();
    int status = post_entry(boot, entry, value);
    if (status == AM_OK && by_flags)
        status = raise_flags(boot, entry->status);
    if (status < 0 || (status = ami_launcher_fence(boot->timeout_s)))
        return status;
    if (by_flags && (status = count_flags(boot)) < 2) {
        result->entry.status = status;
        return status < 0 ? status : AM_OK;
    }
    bool all_read = !by_flags && boot->size <= SMALL_JOB;
    if (all_read || boot->rank == 0)
        *result = combine_entries(boot);
    return all_read ? AM_OK : announce(boot, result, NULL);
}

/* ---- With the caller's allgather ---- */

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

/* Makes room for values of so many bytes first, so that nobody waits for one that lacks it. */
static int gather_entries(struct boot *boot, struct entry entry, size_t longest,
                          struct result *result)
{
    if (!boot->entries && !(boot->entries = calloc((size_t)boot->size, sizeof entry)))
        return ami_fail_errno("allocating for the start-up allgather");
    free(boot->long_values);
    boot->stride = round_up(longest, STRIDE_UNIT);
    boot->long_values = boot->stride ? calloc((size_t)boot->size + 1, boot->stride) : NULL;
    if (longest && !boot->long_values)
        entry = make_entry(ami_fail_errno("allocating for the start-up allgather"), NULL, 0);
    int status = allgather(boot, &entry, boot->entries, sizeof entry);
    if (status == AM_OK)
        *result = combine_entries(boot);
    return status;
}

static int exchange_by_allgather(struct boot *boot, const struct entry *entry, const void *value,
                                 struct result *result)
{
    int status = gather_entries(boot, *entry, long_size(entry), result);
    if (status < 0 || result->entry.status < 0)
        return status;
    size_t longest = 0;
    bool all_have_room = true;
    for (const struct entry *other = boot->entries; other < boot->entries + boot->size; other++) {
        longest = long_size(other) > longest ? long_size(other) : longest;
        all_have_room &= round_up(long_size(other), STRIDE_UNIT) == boot->stride;
    }
    if (!all_have_room)
        status = gather_entries(boot, *entry, longest, result);
    if (status < 0 || result->entry.status < 0 || !boot->long_values)
        return status;
    char *mine = memcpy(boot->long_values + (size_t)boot->size * boot->stride, value, entry->size);
    return allgather(boot, mine, boot->long_values, boot->stride);
}

/* ---- With either ---- */

int ami_exchange(struct boot *boot, int status, const void *value, size_t size)
{
    struct entry entry = make_entry(status, value, size);
    struct result result = {0};
    int outcome = boot->by_launcher ? exchange_by_launcher(boot, &entry, value, &result)
                                    : exchange_by_allgather(boot, &entry, value, &result);
    return conclude(boot, outcome, &entry, &result);
}

int ami_exchange_summary(struct boot *boot, int status, const void *value, size_t size,
                         struct boot_summary *summary)
{
    if (!boot->by_launcher) {
        status = ami_exchange(boot, status, value, size);
        summary->status = status < 0 ? status : summary->make(summary);
        return status;
    }
    struct entry entry = make_entry(status, value, size);
    struct result result = {0};
    int outcome = post_entry(boot, &entry, value);
    if (outcome == AM_OK)
        outcome = ami_launcher_fence(boot->timeout_s);
    if (outcome == AM_OK && boot->rank == 0)
        result = combine_entries(boot);
    if (outcome == AM_OK && boot->rank == 0 && result.entry.status >= 0) {
        summary->status = summary->make(summary);
        result.entry = make_entry(summary->status, summary->data, summary->size);
    }
    if (outcome == AM_OK)
        outcome = announce(boot, &result, summary->data);
    status = conclude(boot, outcome, &entry, &result);
    if (status >= 0 && boot->rank > 0)
        summary->status =
            copy_value(boot, 0, &result.entry, KEY_LONG_RESULT, &summary->data, &summary->size);
    return status;
}

void ami_boot_close(struct boot *boot)
{
    free(boot->entries);
    free(boot->long_values);
}
