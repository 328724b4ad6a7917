/*
 * The socket at which programs that use libringside hand over their trace memory as they start.
 *
 * What is queued there outlives its sender, so even the shortest program is seen. One thread at a time.
 */
#pragma once

#include "base/memory.h"
#include "lib/trace/layout.h"

struct trace_socket {
    struct layout_invitation invitation;
    int fd;             /* -1 where sockets are forbidden; programs are then found by their mappings */
    int_vector callers; /* connected, but yet to send */
};

/* With `invites`, it puts the invitation in our environment. */
void trace_socket_open(struct trace_socket *trace_socket, size_t buffer_size, bool invites);
void trace_socket_close(struct trace_socket *trace_socket);

/* Takes one file that has arrived, for the caller to close, and its sender's pid; or returns false. */
bool trace_socket_take(struct trace_socket *trace_socket, int *file, int *pid);
