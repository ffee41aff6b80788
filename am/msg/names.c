/* Any thread may write the table, under its lock. On a cache miss, the poller reads under RCU. */
#include "am/msg/names.h"

#include "am/trace/observe.h"

#include <ctype.h>
#include <inttypes.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <urcu/urcu-bp.h>

#ifdef __SANITIZE_THREAD__ /* it cannot see into liburcu, so tell it what a grace period orders */
#include <sanitizer/tsan_interface.h>
#else
#define __tsan_acquire(address) (void)(address) // NOLINT(bugprone-reserved-identifier)
#define __tsan_release(address) (void)(address) // NOLINT(bugprone-reserved-identifier)
#endif

#define NAME_LENGTH_MAX 1024
#define FIRST_CAPACITY 64

struct table {
    size_t capacity;       /* a power of two, at least twice the count */
    struct table *smaller; /* readers may still be in it; together these take less than this one */
    struct name *slots[];
};

struct names {
    pthread_mutex_t lock;
    struct table *table;
    size_t count;
    _Atomic(struct name *) first_due;
    struct name *last_due;
    _Atomic bool wake;
};

/* Release and acquire pair with each other, so that readers see whole objects. */
#define PUBLISH(pointer, value) __atomic_store_n(&(pointer), value, __ATOMIC_RELEASE)
#define READ(pointer) __atomic_load_n(&(pointer), __ATOMIC_ACQUIRE)

static bool has_membarrier(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0) > 0;
}

/* liburcu decides at load whether to use membarrier, and aborts if a filter forbids it later. */
static bool had_membarrier;

__attribute__((constructor)) static void note_membarrier(void)
{
    had_membarrier = has_membarrier();
}

static struct name **slot_for(struct table *table, am_id_t id, struct name **found)
{
    for (size_t i = id;; i++) {
        struct name **slot = &table->slots[i & (table->capacity - 1)];
        *found = READ(*slot);
        if (!*found || (*found)->id == id)
            return slot;
    }
}

static bool grow(struct names *names)
{
    struct table *old = names->table;
    size_t capacity = old ? 2 * old->capacity : FIRST_CAPACITY;
    struct table *table = calloc(1, sizeof *table + capacity * sizeof(struct name *));
    if (!table)
        return false;
    table->capacity = capacity;
    table->smaller = old;
    struct name *none;
    for (size_t i = 0; old && i < old->capacity; i++)
        if (old->slots[i])
            *slot_for(table, old->slots[i]->id, &none) = old->slots[i];
    PUBLISH(names->table, table);
    return true;
}

static struct name *intern(struct names *names, am_id_t id, const char *text, size_t length)
{
    if (2 * (names->count + 1) > names->table->capacity && !grow(names))
        return NULL;
    struct name *name, **slot = slot_for(names->table, id, &name);
    if (!name) {
        name = calloc(1, sizeof *name);
        if (!name)
            return NULL;
        name->id = id;
        names->count++;
        PUBLISH(*slot, name);
    }
    if (text && !name->text)
        name->text = strndup(text, length);
    return text && !name->text ? NULL : name;
}

static void evict(am_t *am, am_id_t id)
{
    /* Relaxed: see cached_binding. An id that belongs to another slot matches nothing here. */
    atomic_store_explicit(&cache_slot(am, id)->id, ~id, memory_order_relaxed);
}

void ami_names_evict(am_t *am)
{
    for (size_t i = 0; i < NAME_CACHE_SIZE; i++)
        evict(am, i * sizeof *am->cache);
}

int ami_names_create(am_t *am)
{
    evict(am, 0);
    am->names = calloc(1, sizeof *am->names);
    if (!am->names || !grow(am->names))
        return ami_fail_errno("allocating the name table");
    pthread_mutex_init(&am->names->lock, NULL);
    return AM_OK;
}

void ami_names_destroy(am_t *am)
{
    struct table *table = am->names ? am->names->table : NULL;
    for (size_t i = 0; table && i < table->capacity; i++) {
        if (table->slots[i]) {
            free(table->slots[i]->binding);
            free(table->slots[i]->text);
            free(table->slots[i]);
        }
    }
    FREE_CHAIN(table, smaller);
    free(am->names);
}

struct name *ami_names_find(am_t *am, am_id_t id, struct binding *binding)
{
    struct name *name;
    urcu_bp_read_lock();
    slot_for(READ(am->names->table), id, &name);
    const struct binding *current = name ? READ(name->binding) : NULL;
    *binding = current ? *current : (struct binding){0};
    if (current && am->lock.wraps_callbacks)
        am->upcalls->wrap_binding(am, name, binding);
    if (current && am->observer)
        ami_observe_binding(am, &name->tally, id, name->text, binding);
    /* Inside the read section, so that unregistering evicts after this. Held messages go first. */
    if (current && !name->first_unexpected) {
        struct cached_name *slot = cache_slot(am, id);
        slot->binding = *binding;
        atomic_store_explicit(&slot->id, id, memory_order_relaxed); /* see cached_binding */
    }
    __tsan_release(&am->names->count);
    urcu_bp_read_unlock();
    return name;
}

struct name *ami_names_learn(am_t *am, am_id_t id, const char *text, size_t length)
{
    pthread_mutex_lock(&am->names->lock);
    struct name *name = intern(am->names, id, text, length);
    pthread_mutex_unlock(&am->names->lock);
    return name;
}

const char *ami_names_text(am_t *am, am_id_t id)
{
    struct name *name;
    pthread_mutex_lock(&am->names->lock);
    slot_for(am->names->table, id, &name);
    const char *text = name ? name->text : NULL;
    pthread_mutex_unlock(&am->names->lock);
    return text;
}

struct label ami_name_label(const char *text, am_id_t id)
{
    struct label label;
    if (text)
        snprintf(label.text, sizeof label.text, "'%.*s'", (int)sizeof label.text - 3, text);
    else
        snprintf(label.text, sizeof label.text, "id 0x%016" PRIx64, id);
    for (char *at = label.text; *at; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    return label;
}

bool ami_names_are_due(am_t *am, bool wake)
{
    /* Sequentially consistent: pairs with bind_name, which stores and loads the other way round. */
    if (wake)
        atomic_store(&am->names->wake, true);
    return atomic_load(&am->names->first_due);
}

struct name *ami_names_take_due(am_t *am)
{
    pthread_mutex_lock(&am->names->lock);
    struct name *name = am->names->first_due;
    if (name) {
        am->names->first_due = name->next_due;
        name->due = false;
    }
    pthread_mutex_unlock(&am->names->lock);
    return name;
}

static void queue_as_due(struct names *names, struct name *name)
{
    if (name->due)
        return;
    name->due = true;
    name->next_due = NULL;
    if (names->first_due)
        names->last_due->next_due = name;
    else
        names->first_due = name;
    names->last_due = name;
}

void ami_names_make_due(am_t *am, struct name *name)
{
    pthread_mutex_lock(&am->names->lock);
    queue_as_due(am->names, name);
    pthread_mutex_unlock(&am->names->lock);
}

static int bind_name(am_t *am, struct name *name, const struct binding *wanted)
{
    struct binding *old = name->binding;
    if (!wanted->handler) {
        if (!old)
            return ami_fail(AM_ERR_HANDLER, "am_register: '%s' is not registered", name->text);
        if (had_membarrier && !has_membarrier())
            return ami_fail(AM_ERR_SYSTEM,
                            "am_register: cannot unregister '%s', since membarrier was forbidden "
                            "after libam was loaded; allow it, or forbid it from the start",
                            name->text);
        PUBLISH(name->binding, NULL);
        urcu_bp_synchronize_rcu();
        __tsan_acquire(&am->names->count); /* not the lock's address: unlocking would erase it */
        evict(am, name->id);
        free(old);
        return AM_OK;
    }
    if (old)
        return ami_fail(AM_ERR_HANDLER,
                        "am_register: '%s' is already registered; pass a NULL handler first",
                        name->text);
    struct binding *binding = malloc(sizeof *binding);
    if (!binding)
        return ami_fail_errno("am_register");
    *binding = *wanted;
    PUBLISH(name->binding, binding);
    queue_as_due(am->names, name);
    /* Sequentially consistent: pairs with ami_names_are_due. */
    if (atomic_exchange(&am->names->wake, false))
        am->upcalls->wake(am);
    return AM_OK;
}

/* Without a binding, only makes the name known. */
static int define(am_t *am, const char *call, const char *text, const struct binding *binding,
                  am_id_t *id)
{
    size_t length = text ? strnlen(text, NAME_LENGTH_MAX + 1) : 0;
    if (!am || (!binding && !id))
        return ami_fail(AM_ERR_ARG, "%s: am or id is NULL", call);
    if (length == 0 || length > NAME_LENGTH_MAX)
        return ami_fail(AM_ERR_ARG, "%s: a name has 1 to %d bytes", call, NAME_LENGTH_MAX);
    int status = AM_OK;
    pthread_mutex_lock(&am->names->lock);
    struct name *name = intern(am->names, ami_hash(text, length), text, length);
    if (!name)
        status = ami_fail_errno(call);
    else if (strcmp(name->text, text) != 0)
        status = ami_fail(AM_ERR_HANDLER, "%s: '%s' and '%s' have the same hash; rename one", call,
                          text, name->text);
    /* Before the binding, so that a handler on another thread finds its own id stored. */
    if (status == AM_OK && id)
        *id = name->id;
    if (status == AM_OK && binding)
        status = bind_name(am, name, binding);
    pthread_mutex_unlock(&am->names->lock);
    return status;
}

int am_register_with(am_t *am, const char *name, am_handler_t *handler, am_placer_t *placer,
                     void *user, unsigned flags, am_id_t *id)
{
    if (flags & ~AM_RUNS)
        return ami_fail(AM_ERR_ARG, "am_register_with: flags 0x%x; only AM_RUNS applies", flags);
    return define(am, "am_register", name,
                  &(struct binding){handler, user, placer, .takes_runs = flags}, id);
}

int am_register(am_t *am, const char *name, am_handler_t *handler, void *user, am_id_t *id)
{
    return am_register_with(am, name, handler, NULL, user, 0, id);
}

int am_lookup(am_t *am, const char *name, am_id_t *id)
{
    return define(am, "am_lookup", name, NULL, id);
}
