/*
 * The socket at which programs that use libringside hand over their trace memory as they start.
 *
 * What is queued there outlives its sender, so even the shortest program is seen. One thread at a time.
 */
#pragma once

#include "base/memory.h"
#include "lib/trace/layout.h"

/* All zeros is a closed socket, at which nothing arrives. */
struct trace_socket {
    struct layout_invitation invitation;
    bool is_open;
    bool is_unwanted; /* no trace is looked for by other means either */
    int fd;
    int_vector callers; /* connected, but yet to send */
};

/* Where sockets are forbidden it stays closed, and programs are found by their mappings instead. */
void trace_socket_open(struct trace_socket *trace_socket, size_t buffer_size);
void trace_socket_close(struct trace_socket *trace_socket);

/* Puts the invitation in our environment, for a command to inherit. Call it before starting threads. */
void trace_socket_invite_children(const struct trace_socket *trace_socket);

/*
 * Takes one file that has arrived, for the caller to close, and its sender's pid. Returns false if none has.
 */
bool trace_socket_take(struct trace_socket *trace_socket, int *file, int *pid);
