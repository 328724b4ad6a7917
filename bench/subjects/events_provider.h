/* LTTng's equal of RINGSIDE_MARK("request", value). Its headers include this file many times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "events_provider.h"

#if !defined(EVENTS_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define EVENTS_PROVIDER_H
#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(bench, request, LTTNG_UST_TP_ARGS(long, value),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, value, value)))
#endif

#include <lttng/tracepoint-event.h>
