/* What released programs have compiled in, and abidiff cannot see. Compiling this is the test. */
#include <am/am.h>

#define KEEPS(name, value) _Static_assert((name) == (value), #name " has changed")

KEEPS(AM_OK, 0);
KEEPS(AM_AGAIN, -1);
KEEPS(AM_ERR_ARG, -2);
KEEPS(AM_ERR_STATE, -3);
KEEPS(AM_ERR_NOMEM, -4);
KEEPS(AM_ERR_LIMIT, -5);
KEEPS(AM_ERR_HANDLER, -6);
KEEPS(AM_ERR_PEER, -7);
KEEPS(AM_ERR_CONFIG, -8);
KEEPS(AM_ERR_SYSTEM, -9);
KEEPS(AM_BATCH, 1);
KEEPS(AM_TRY, 2);
KEEPS(AM_RUNS, 4);
KEEPS(AM_CANCEL, UINT64_MAX);
KEEPS(AM_POLL_TRANSFER, 1);
KEEPS(AM_POLL_STRIDED, 2);
KEEPS(AM_POLL_ATOMIC, 4);
KEEPS(AM_NO_TEAM, -1);
KEEPS(AM_BY_HOST, -2);
KEEPS(AM_SUM, 0);
KEEPS(AM_PROD, 1);
KEEPS(AM_MIN, 2);
KEEPS(AM_MAX, 3);
KEEPS(AM_AND, 4);
KEEPS(AM_OR, 5);
KEEPS(AM_XOR, 6);

/* See abi.ignore. */
KEEPS(sizeof(am_setting_info_t), 184);
KEEPS(offsetof(am_setting_info_t, name), 0);
KEEPS(offsetof(am_setting_info_t, help), 8);
KEEPS(offsetof(am_setting_info_t, default_value), 16);
KEEPS(offsetof(am_setting_info_t, value), 24);
KEEPS(sizeof(((am_setting_info_t *)0)->value), 128);
