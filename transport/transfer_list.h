/* Transfers in a transport's care, first in, first out. A zeroed list is empty. */
#ifndef TRANSPORT_TRANSFER_LIST_H
#define TRANSPORT_TRANSFER_LIST_H

#include "transport/transport.h"

struct transfer_list {
    struct transfer *first, *last;
};

static inline void append_transfer(struct transfer_list *list, struct transfer *transfer)
{
    transfer->next = NULL;
    *(list->first ? &list->last->next : &list->first) = transfer;
    list->last = transfer;
}

static inline struct transfer *pop_transfer(struct transfer_list *list)
{
    struct transfer *transfer = list->first;
    if (transfer)
        list->first = transfer->next;
    return transfer;
}

#endif
