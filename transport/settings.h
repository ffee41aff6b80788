/* The transports' settings, and their rows for the table in am/config/config.c. */
#ifndef TRANSPORT_SETTINGS_H
#define TRANSPORT_SETTINGS_H

#include <stddef.h>

#define SETTING_TEXT_MAX 128

enum { WISH_NO, WISH_YES, WISH_AUTO };
#define WISH_WORDS                                                                                 \
    (const char *const[])                                                                          \
    {                                                                                              \
        "no", "yes", "auto", NULL                                                                  \
    }

struct transport_settings {
    size_t timeout_s; /* until a silent network peer is dead */

    size_t ring_size; /* 0: by the number of ranks on the host */
    size_t cma;

    char ucx_devices[SETTING_TEXT_MAX]; /* empty: choose */

    char verbs_device[SETTING_TEXT_MAX]; /* a list of NAME or NAME:PORT; empty: any */
    char verbs_gid[SETTING_TEXT_MAX];    /* an index; empty: choose */
    char verbs_pkey[SETTING_TEXT_MAX];   /* a number; empty: the first in the port's table */
    size_t verbs_service_level, verbs_traffic_class;
    size_t verbs_atomics;

    char ofi_device[SETTING_TEXT_MAX]; /* a list of domains; empty: choose */
    size_t ofi_rma, ofi_atomics;       /* WISH_* */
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
     .help = "the ports that verbs may use, each NAME or NAME:PORT, separated by commas"}, \
    {"AM_VERBS_GID", FIELD(transport.verbs_gid), TEXT, .default_value = "", \
     .help = "the GID index for verbs; unset, the best one"}, \
    {"AM_VERBS_PKEY", FIELD(transport.verbs_pkey), TEXT, .default_value = "", \
     .help = "the partition key for verbs, such as 0x8001; unset, the port's first"}, \
    {"AM_VERBS_SL", FIELD(transport.verbs_service_level), NUMBER, .default_value = "0", 0, 15, \
     .help = "the service level for verbs"}, \
    {"AM_VERBS_TRAFFIC_CLASS", FIELD(transport.verbs_traffic_class), NUMBER, .default_value = "0", \
     0, 255, .help = "the traffic class for verbs; on RoCE v2, four times the DSCP"}, \
    {"AM_VERBS_ATOMICS", FIELD(transport.verbs_atomics), CHOICE, .shared = true, \
     .default_value = "yes", .words = ami_no_yes, "whether the adapter makes 8-byte atomics"}, \
    {"AM_OFI_DEVICE", FIELD(transport.ofi_device), TEXT, .default_value = "", \
     .help = "the domains that ofi may use, such as cxi0 or eth0, separated by commas"}, \
    {"AM_OFI_RMA", FIELD(transport.ofi_rma), CHOICE, .default_value = "auto", \
     .words = WISH_WORDS, "whether the provider makes puts and gets; auto: if its adapter does"}, \
    {"AM_OFI_ATOMICS", FIELD(transport.ofi_atomics), CHOICE, .default_value = "auto", \
     .words = WISH_WORDS, "whether the provider makes 8-byte atomics; auto: if its adapter does"}
/* clang-format on */

#endif
