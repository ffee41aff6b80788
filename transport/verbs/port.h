/* Chooses the device, port, GID and partition. */
#ifndef TRANSPORT_VERBS_PORT_H
#define TRANSPORT_VERBS_PORT_H

#include "transport/transport.h"
#include "transport/verbs/library.h"

struct port {
    struct ibv_context *context;
    struct ibv_device_attr limits;
    uint8_t number;
    struct ibv_port_attr attributes;
    struct ibv_gid_entry gid;
    uint16_t pkey_index;
};

/* On success the caller closes port->context. */
int ami_verbs_open_port(const struct transport_env *env, struct port *port);
void ami_verbs_describe_port(const struct port *port, char *text, size_t size);

static inline bool port_is_roce(const struct port *port)
{
    return port->attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
}

#endif
