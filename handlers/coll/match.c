#include "handlers/coll/match.h"

#define BUCKETS_MIN 64

bool ami_match_table_create(struct match_table *table)
{
    *table = (struct match_table){calloc(BUCKETS_MIN, sizeof(struct match *)), BUCKETS_MIN - 1, 0};
    return table->buckets;
}

void ami_match_table_grow(struct match_table *table)
{
    size_t size = table->mask + 1;
    struct match_table larger = {calloc(2 * size, sizeof(struct match *)), 2 * size - 1,
                                 table->count};
    if (!larger.buckets)
        return;
    for (size_t i = 0; i < size; i++) {
        struct match **ends[] = {&larger.buckets[i], &larger.buckets[i + size]};
        for (struct match *entry = table->buckets[i]; entry; entry = entry->next) {
            bool upper = bucket_of(&larger, entry) != &larger.buckets[i];
            *ends[upper] = entry;
            ends[upper] = &entry->next;
        }
        *ends[0] = *ends[1] = NULL;
    }
    free(table->buckets);
    *table = larger;
}

void ami_match_remove_if(struct match_table *table,
                         bool (*holds)(const struct match *entry, const void *context),
                         const void *context)
{
    for (size_t i = 0; i <= table->mask; i++) {
        for (struct match **at = &table->buckets[i], *entry; (entry = *at);) {
            if (!holds(entry, context)) {
                at = &entry->next;
                continue;
            }
            *at = entry->next;
            table->count--;
            free(entry);
        }
    }
}

void ami_match_table_destroy(struct match_table *table)
{
    for (size_t i = 0; table->buckets && i <= table->mask; i++)
        FREE_CHAIN(table->buckets[i], next);
    free(table->buckets);
}
