#include "flight/flight.h"

#include "base/text.h"
#include "binary/borrow.h"
#include "input/input.h"
#include "perfdata/write/destination.h"
#include "perfdata/write/rescue.h"
#include "process/gc.h"

#include <unistd.h>

/* Records wait in memory for these, so a disk that cannot keep up gets fewer and larger files. */
#define MAX_WAITING_CUTS 8

/* The share of the CPUs that reads a file back, while the rest carry on with the program. */
#define READING_SHARE 4

/* A file that has been asked for. */
struct flight_cut {
    uint64_t time;
    ring_copy_vector copies;
    uint64_t epoch;         /* see process/gc.h */
    uint64_t watched_until; /* the copies lack what came after this */
};

static bool overwrites(const struct flight *flight)
{
    return flight->backward.capture != NULL;
}

bool flight_open(struct flight *flight, struct error *err)
{
    struct capture *capture = flight->capture;
    const struct flight_options *options = &flight->options;
    const struct events *live = &capture->event_fds.events;
    series_open(&flight->series, options->file.path, options->max_files);
    flight->to_stream = destination_is_stream(options->file.path);
    if (capture->rings.backward)
        backward_open(&flight->backward, capture);
    encoder_open(&flight->encoder, live, overwrites(flight) ? NULL : flight->stored, NULL, capture->jobs);
    /* Stack copies in a backward ring are unwound only for a snapshot, which then needs the binaries. */
    if (!flight->backward.copies_stacks)
        gc_keep_names(capture->model, options->with_sources);
    if (!overwrites(flight) && !options->duration) {
        gc_keep_sampled_since(capture->model, 0);
        flight->encoder.sink = &flight->rotation.sink;
        return rotation_open(&flight->rotation, capture->model, flight->stored, flight->features,
                             capture_parts(capture), &options->file, err);
    }
    struct history_options history = {options->duration ? options->duration : UINT64_MAX, options->memory};
    flight->history = history_open(capture->model, overwrites(flight) ? live : flight->stored, &history);
    flight->encoder.sink = history_sink(flight->history);
    /* Nothing is written for a long time, and by then it is too late to learn that nothing can be. */
    return destination_check(options->file.path, options->file.parts, err);
}

void flight_close(struct flight *flight)
{
    vector_each (cut, &flight->cuts)
        ring_copies_free(&cut->copies);
    vector_free(&flight->cuts);
    history_close(flight->history);
    backward_close(&flight->backward);
    rotation_close(&flight->rotation);
    encoder_close(&flight->encoder);
    series_close(&flight->series);
}

static uint64_t intake(const struct flight *flight)
{
    return flight->history ? history_intake(flight->history) + backward_intake(&flight->backward)
                           : flight->rotation.intake;
}

static uint64_t read_clock(void *capture)
{
    return capture_now(capture);
}

/* Behind a cut that is planned already, every new record waits anyway. */
static struct flight_cut cut_now(struct flight *flight)
{
    uint64_t before_copies = capture_now(flight->capture);
    ring_copy_vector copies = backward_save(&flight->backward);
    uint64_t time = flight->history || flight->cuts.count
                        ? capture_now(flight->capture)
                        : rotation_plan(&flight->rotation, read_clock, flight->capture);
    return (struct flight_cut){time, copies, gc_epoch(flight->capture->model), before_copies};
}

static bool is_due(struct flight *flight)
{
    const struct flight_options *options = &flight->options;
    if (options->size && intake(flight) - flight->intake_at_cut >= options->size)
        return true;
    uint64_t now = thread_now();
    if (!options->period || now < flight->next_period)
        return false;
    bool starts = !flight->next_period;
    flight->next_period =
        now + options->period - (starts ? 0 : (now - flight->next_period) % options->period);
    return !starts;
}

void flight_tick(void *context, bool asked)
{
    struct flight *flight = context;
    if (asked && flight->to_stream) {
        struct error err;
        (void)error_set(&err, "no snapshot was taken: a stream can hold only the last; give -o FILE");
        flight->written(flight->context, &(struct flight_file){.failure = &err});
        return;
    }
    if (!asked && (flight->cuts.count >= MAX_WAITING_CUTS || !is_due(flight)))
        return;
    flight->intake_at_cut = intake(flight);
    flight->capture->hurried = true;
    vector_push(&flight->cuts, cut_now(flight));
}

static struct clip clip_for(struct flight *flight, const struct flight_cut *cut, struct flight_file *file)
{
    /* The last cut is made once the workers have caught up, and that time must not shorten the history. */
    uint64_t duration = flight->options.duration, end = cut->watched_until;
    uint64_t since = duration ? end - MIN(end, duration) : 0;
    /* When the records of any ring begin, and from when on no ring has been overwritten. */
    uint64_t earliest = UINT64_MAX, whole = 0;
    vector_each (copy, &cut->copies) {
        earliest = MIN(earliest, copy->start);
        if (copy->overrun && copy->records.size)
            whole = MAX(whole, copy->start);
    }
    struct time_range range = {MAX(since, MIN(earliest, whole)), cut->time};
    struct clip clip = {0};
    file->starved = history_lacks(flight->history, range.first);
    file->whole_time = whole > since ? cut->time - MIN(cut->time, whole) : 0;
    history_cut(flight->history, range, &clip);
    backward_cut(&flight->backward, &cut->copies, since, &clip);
    if (flight->options.switches || overwrites(flight))
        history_forget(flight->history, cut->time);
    return clip;
}

/* Adds the names of what an encoder has seen, and finishes the file. */
static bool finish_file(const struct flight *flight, struct flight_writer *out, const struct encoder *encoder,
                        const struct model *model, struct flight_file *file, struct error *err)
{
    AUTO_BUFFER struct buffer names = {0};
    extension_encode_watch_end(file->watched_until, &names);
    encoder_conclude(encoder, model, flight->options.with_sources, &out->features, &names);
    bool finished = writer_finish(out->writer, buffer_bytes(&names), err);
    file->tally = encoder_tally(encoder);
    file->size = writer_size(out->writer);
    return finished;
}

struct ordered_sink {
    struct sink sink;
    struct writer *writer;
};

/* A clip's records are in order, so a reader need hold back no more than a batch or two. */
static bool write_round(struct sink *sink, unsigned ring, struct bytes records,
                        struct writer_scratch *scratch, struct error *err)
{
    struct writer *writer = container_of(sink, struct ordered_sink, sink)->writer;
    return writer_append(writer, ring, records, scratch, err) && writer_mark_round(writer, err);
}

static bool write_clip(struct flight *flight, const struct clip *clip, uint64_t time,
                       struct flight_file *file, struct error *err)
{
    struct writer_options options = flight->options.file;
    options.path = file->path;
    options.starts_hidden = true;
    options.parts = MIN(options.parts, 1);
    struct flight_writer *out = flight_writer_open(&options, flight->stored, flight->features, time, err);
    if (!out)
        return false;
    gc_prepare_loan(flight->capture->model);
    struct model *model = model_new_borrowing(flight->capture->model);
    model->objects->origin.names_wait = true;
    /* The records of an overwritten ring still hold their stack copies. */
    const struct events *events = overwrites(flight) ? &flight->capture->event_fds.events : flight->stored;
    struct encoder encoder;
    encoder_open(&encoder, events, flight->stored, NULL, 1);
    struct ordered_sink sink = {{write_round}, out->writer};
    encoder.sink = &sink.sink;
    bool done = clip_play(clip, events, model, &encoder.consumer, err) &&
                finish_file(flight, out, &encoder, model, file, err);
    encoder_close(&encoder);
    model_free(model);
    flight_writer_close(out);
    return done;
}

/* The history ends with us, so it is worth a place that the user did not ask for. This adds to the error. */
static void save_elsewhere(struct flight *flight, const struct clip *clip, uint64_t time,
                           struct flight_file file, struct error *err)
{
    CLEANUP(string_vector_free) string_vector paths = {0};
    rescue_add_paths(flight->series.path, &paths);
    vector_each (path, &paths) {
        file.path = *path;
        if (access(*path, F_OK) != 0 && write_clip(flight, clip, time, &file, &(struct error){0})) {
            (void)error_hint(err, "the snapshot was saved to %s", *path);
            return;
        }
    }
}

static bool write_snapshot(struct flight *flight, const struct flight_cut *cut, bool is_last,
                           struct error *err)
{
    struct flight_file file = {is_last ? flight->options.file.path : flight->series.draft,
                               .is_snapshot = true, .watched_until = cut->watched_until};
    struct clip clip = clip_for(flight, cut, &file);
    bool done = write_clip(flight, &clip, cut->time, &file, err);
    if (!done && is_last && !flight->to_stream)
        save_elsewhere(flight, &clip, cut->time, file, err);
    clip_free(&clip);
    if (!done)
        return is_last ? false : error_prefix(err, "no snapshot was taken");
    if (!is_last || flight->options.switches || flight->options.stamps_last)
        file.path = series_publish(&flight->series, file.path, err);
    if (!file.path)
        return false;
    flight->written(flight->context, &file);
    return true;
}

/* The names of a rotated file's samples are found by reading it back. */
static bool finish_rotated(struct flight *flight, struct flight_writer *out, struct flight_file *file,
                           struct error *err)
{
    struct model *live = flight->capture->model;
    /* That the file is unfinished is no news. */
    CLEANUP(warnings_free) struct warnings unwanted = {0};
    struct recording *recording =
        recording_open(writer_path(out->writer), &live->objects->search, &unwanted, err);
    if (!recording)
        return false;
    gc_prepare_loan(live);
    borrow_from(recording->model->objects, live->objects);
    recording->model->objects->origin.names_wait = true;
    recording->model->objects->warnings = live->warnings;
    struct encoder encoder;
    struct recording_pass pass = {&encoder.consumer, .jobs = MAX(thread_usable_cpus() / READING_SHARE, 1)};
    encoder_open(&encoder, recording->events, NULL, NULL, pass.jobs);
    bool done = recording_run(recording, &pass, err) &&
                finish_file(flight, out, &encoder, recording->model, file, err);
    encoder_close(&encoder);
    recording_close(recording);
    return done;
}

static bool publish_rotated(struct flight *flight, struct flight_writer *ended, uint64_t time,
                            struct error *err)
{
    uint64_t stopped_at = flight->capture->stopped_at;
    struct flight_file file = {.watched_until = stopped_at ? MIN(time, stopped_at) : time};
    features_set_capture_time(&ended->features, time);
    if (!writer_locate(ended->writer, err) || !finish_rotated(flight, ended, &file, err))
        return false;
    file.path = series_publish(&flight->series, writer_path(ended->writer), err);
    if (file.path)
        flight->written(flight->context, &file);
    return file.path;
}

static bool switch_files(struct flight *flight, struct error *err)
{
    struct writer_options next = flight->options.file;
    next.starts_hidden = true;
    uint64_t next_cut = flight->cuts.count > 1 ? flight->cuts.items[1].time : UINT64_MAX;
    struct flight_writer *ended = rotation_switch(&flight->rotation, &next, next_cut, err);
    if (!ended)
        return false;
    bool published = publish_rotated(flight, ended, flight->cuts.items[0].time, err);
    /* The file that ended can be read even without its names. */
    if (!published)
        (void)series_publish(&flight->series, writer_path(ended->writer), &(struct error){0});
    flight_writer_close(ended);
    gc_keep_sampled_since(flight->capture->model, flight->cuts.items[0].epoch);
    return writer_reveal(flight->rotation.file->writer, published ? err : &(struct error){0}) && published;
}

static bool make_due_cuts(struct flight *flight, struct error *err)
{
    if (flight->history)
        history_advance(flight->history, flight->capture->watermark);
    while (flight->cuts.count && flight->cuts.items[0].time <= flight->capture->watermark) {
        struct flight_cut *cut = &flight->cuts.items[0];
        if (!flight->history && !switch_files(flight, err))
            return false;
        if (flight->history && !write_snapshot(flight, cut, false, err))
            flight->written(flight->context, &(struct flight_file){.failure = err});
        ring_copies_free(&cut->copies);
        vector_drop_front(&flight->cuts, 1);
        flight->cuts_made++;
        /* Naming takes much memory, and none of it is needed again soon. */
        memory_trim();
    }
    flight->capture->hurried = flight->cuts.count;
    return true;
}

bool flight_round_over(void *context, struct error *err)
{
    struct flight *flight = context;
    struct capture *capture = flight->capture;
    capture_gc_if_due(capture);
    if (!flight->history && !writer_mark_round(flight->rotation.file->writer, err))
        return false;
    if (!make_due_cuts(flight, err))
        return false;
    if (overwrites(flight) && !flight->cuts.count) {
        backward_scan(&flight->backward);
        history_forget(flight->history, backward_oldest(&flight->backward));
    }
    return true;
}

void flight_release(struct flight *flight, const char *path)
{
    if (!text_equal(path, flight->options.file.path))
        series_retain(&flight->series, path);
}

bool flight_finish(struct flight *flight, struct error *err)
{
    if (!make_due_cuts(flight, err))
        return false;
    if (!flight->history)
        return publish_rotated(flight, flight->rotation.file, flight->capture->watermark, err);
    struct flight_cut last = {flight->capture->watermark, backward_save(&flight->backward),
                              .watched_until = flight->capture->stopped_at};
    bool done = write_snapshot(flight, &last, true, err);
    ring_copies_free(&last.copies);
    return done;
}
