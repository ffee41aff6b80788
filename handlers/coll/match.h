/* Hash tables in which a packet and the step that wants it find each other. */
#ifndef HANDLERS_COLL_MATCH_H
#define HANDLERS_COLL_MATCH_H

#include "am/packet.h"
#include "base/common.h"

/* The id has the collective's number in its upper half, and the step's tag below. */
struct match {
    struct match *next;
    uint64_t team, id;
    int rank;
    enum kind kind;
};

/* Entries with the same key keep their order. */
struct match_table {
    struct match **buckets;
    size_t mask, count;
};

bool ami_match_table_create(struct match_table *table);
/* Without the memory for more buckets, the chains only get longer. */
void ami_match_table_grow(struct match_table *table);
/* Frees the entries that it removes. */
void ami_match_remove_if(struct match_table *table,
                         bool (*holds)(const struct match *entry, const void *context),
                         const void *context);
/* Frees the entries too. */
void ami_match_table_destroy(struct match_table *table);

static inline struct match **bucket_of(const struct match_table *table, const struct match *key)
{
    /* Collectives in a row use buckets in a row, which are then in the cache. */
    uint64_t stream = key->team ^ key->team >> 20 ^ key->id << 44 ^ (uint64_t)key->rank << 24;
    uint64_t hash = (key->id >> 32) + (stream * UINT64_C(0x9e3779b97f4a7c15) >> 40);
    return &table->buckets[hash & table->mask];
}

/* The link to the oldest entry that is like key, or the one at the chain's end. */
static inline struct match **match_find(const struct match_table *table, const struct match *key)
{
    struct match **at = bucket_of(table, key);
    while (*at && ((*at)->id != key->id || (*at)->rank != key->rank || (*at)->team != key->team ||
                   (*at)->kind != key->kind))
        at = &(*at)->next;
    return at;
}

static inline void match_add(struct match_table *table, struct match *entry)
{
    if (unlikely(table->count++ > table->mask))
        ami_match_table_grow(table);
    struct match **at = bucket_of(table, entry);
    while (*at)
        at = &(*at)->next;
    entry->next = NULL;
    *at = entry;
}

/* Removes and returns the oldest entry that is like key, or NULL. */
static inline struct match *match_take(struct match_table *table, const struct match *key)
{
    struct match **at = table->count ? match_find(table, key) : NULL;
    struct match *entry = at ? *at : NULL;
    if (entry) {
        *at = entry->next;
        table->count--;
    }
    return entry;
}

static inline void match_remove(struct match_table *table, const struct match *entry)
{
    struct match **at = bucket_of(table, entry);
    while (*at != entry)
        at = &(*at)->next;
    *at = entry->next;
    table->count--;
}

#endif
