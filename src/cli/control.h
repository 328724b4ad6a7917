/* perf's --control: commands that come on one descriptor, and are acknowledged on another. For the main
 * thread. */
#pragma once

#include "cli/options.h"
#include "view/text/evlist.h"

enum control_verb {
    CONTROL_ENABLE,
    CONTROL_DISABLE,
    CONTROL_EVLIST,
    CONTROL_SNAPSHOT, /* this and the rest take no argument */
    CONTROL_STOP,
    CONTROL_PING,
};

struct control_request {
    enum control_verb verb;
    const char *argument; /* or NULL; valid until the next request */
};

struct control {
    int fd, ack_fd; /* or -1; the first also once its input has ended */
    bool is_given, is_quiet;
    struct buffer input, line;
};

/* Until the option is taken, it gives no requests. */
void control_open(struct control *control);
void control_close(struct control *control);
struct option_group control_options(struct control *control);

/* Says that events are disabled, if the capture's delay is one that only a request can end. */
void control_say_start(const struct control *control, uint64_t delay);

/* Takes in what has come. */
void control_read(struct control *control);

/* Gives the next request that has been read, which the caller carries out and then acknowledges. */
bool control_next(struct control *control, struct control_request *request);
void control_ack(const struct control *control);

/* Says what came of an enable or a disable. */
void control_say_switch(const struct control *control, struct control_request request, bool found);

/* Carries out an evlist, whose `flag` is "-v", "-g", "-F" or NULL. */
void control_list_events(const struct events *events, const char *flag);
