/* The transports' settings, and their rows for the table in am/config/config.c. */
#ifndef TRANSPORT_SETTINGS_H
#define TRANSPORT_SETTINGS_H

#include <stddef.h>

#define SETTING_TEXT_MAX 128

struct transport_settings {
    size_t timeout_s; /* until a silent network peer is dead */

    size_t ring_size; /* 0: by the number of ranks on the host */
    size_t cma;

    char ucx_devices[SETTING_TEXT_MAX]; /* empty: choose */

    char verbs_device[SETTING_TEXT_MAX]; /* NAME or NAME:PORT; empty: the nearest active port */
    char verbs_gid[SETTING_TEXT_MAX];    /* an index; empty: choose */
};

/* clang-format off */
#define TRANSPORT_SETTING_ROWS \
    {"AM_RING_SIZE", FIELD(transport.ring_size), BYTES, .shared = true, .automatic = true, "auto", \
     32 * KIB, 2 * MIB, .help = "shared memory for each pair of ranks that talk"}, \
    {"AM_CMA", FIELD(transport.cma), CHOICE, .default_value = "yes", .words = ami_no_yes, \
     "whether shm may reach am_mem_register memory with process_vm_readv and _writev"}, \
    {"AM_UCX_DEVICES", FIELD(transport.ucx_devices), TEXT, .default_value = "", \
     .help = "the devices or interfaces that ucx may use, separated by commas"}, \
    {"AM_VERBS_DEVICE", FIELD(transport.verbs_device), TEXT, .default_value = "", \
     .help = "NAME or NAME:PORT for verbs; unset, the nearest active port"}, \
    {"AM_VERBS_GID", FIELD(transport.verbs_gid), TEXT, .default_value = "", \
     .help = "the GID index for verbs; unset, the best one"}
/* clang-format on */

#endif
