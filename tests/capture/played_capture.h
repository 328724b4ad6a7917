/* A capture of this process on a played kernel with two CPUs, for a test file that plays the rest. */
#pragma once

#include "support.h"

#include "capture/capture.h"

#include <unistd.h>

static struct {
    struct kernel kernel;
    struct catalog catalog;
    struct warnings warnings;
    selection chosen;
    struct target target;
    struct sampling sampling;
    struct capture capture;
    struct error err;
} run;

static void play_kernel(int (*open_event)(const struct perf_event_attr *attr, struct kernel_place place))
{
    memset(&run, 0, sizeof run);
    run.kernel = (struct kernel){open_event, hybrid_root()};
    run.sampling.clock = CLOCK_MONOTONIC;
    run.target = (struct target){.command_pid = getpid(), .command_name = "test"};
    catalog_open(&run.catalog, &run.kernel);
    hybrid_root_put("sys/devices/system/cpu/online", "0-1");
    hybrid_root_put("sys/devices/system/cpu/possible", "0");
}

static int tear_down(__attribute__((unused)) void **state)
{
    capture_close(&run.capture);
    target_free(&run.target);
    selection_free(&run.chosen);
    catalog_close(&run.catalog);
    warnings_free(&run.warnings);
    return 0;
}

/* Leaves the capture ready to be opened or tried. */
static void plan_capture(const char *events, size_t ring_size)
{
    assert_true(selection_parse(&run.chosen, &run.catalog, events, &run.err));
    run.capture = (struct capture){&run.catalog, &run.chosen, &run.sampling, &run.target, ring_size};
}
