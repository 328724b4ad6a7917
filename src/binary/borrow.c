#include "binary/borrow.h"

#include "base/file.h"

void borrow_from(struct objects *objects, struct objects *lender)
{
    objects->lender = lender;
    objects->origin = lender->origin;
    /* By now, JIT files have caught up with the samples. */
    objects->origin.live = objects->origin.may_read_memory = false;
}

bool borrow_needs_copy(struct object *object)
{
    WITH_LOCK(&object->lock);
    const struct image *image = object->image;
    struct stat status;
    return image && (stat(image->path, &status) != 0 || status.st_ino != image->status.st_ino ||
                     status.st_ctime != image->status.st_ctime);
}

static int duplicate(int fd)
{
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static void borrow_jit(struct object *object, struct object *lent)
{
    pthread_mutex_lock(&lent->lock);
    struct jit_files files = lent->jit;
    AUTO_FREE char *dump_path = files.dump_path ? memory_string(files.dump_path) : NULL;
    files.node_map = duplicate(files.node_map);
    pthread_mutex_unlock(&lent->lock);
    files.root = duplicate(files.root);
    files.mounts = duplicate(files.mounts);
    files.dump_path = object->jit.dump_path;
    object->jit = files;
    if (dump_path)
        object_set_jit_dump(object, dump_path);
    const struct object *parent = lent->forked_from;
    if (parent)
        object->forked_from = objects_jit(object->set, (int32_t)parent->identity.base);
}

void borrow_metadata(struct object *object)
{
    struct object *lent = objects_find(object->set->lender, &object->identity);
    if (!lent)
        return;
    struct build_id id = object_build_id(lent);
    if (id.size && !object->identity.build_id.size)
        objects_add_build_id(object->set, object->identity.path, &id);
    pthread_mutex_lock(&lent->lock);
    symbol_table stored = lent->stored_symbols;
    pthread_mutex_unlock(&lent->lock);
    if (stored.count)
        object_store_symbols(object, &stored, lent->changes_over_time);
    map_each (slot, &lent->stored_sources) {
        const struct source_chain *source = slot->value;
        object_store_source(object, slot->key, source->places, source->count);
    }
    if (object->identity.kind == OBJECT_JIT)
        borrow_jit(object, lent);
}

/* libelf writes to an image, so each user needs its own. */
static struct image *copy_of(const struct image *lent)
{
    if (!lent || !image_is_intact(lent))
        return NULL;
    struct image *image = image_open(lent->path);
    if (image && file_status_is_same(&image->status, &lent->status) &&
        image_stamp(image) == image_stamp(lent) && image->fingerprint == lent->fingerprint)
        return image;
    image_close(image);
    image = image_from_memory(bytes_of(lent->data, lent->size), lent->path);
    if (image)
        image->status = lent->status;
    return image;
}

bool borrow_images(struct object *object)
{
    struct object *lent = objects_find(object->set->lender, &object->identity);
    if (!lent || object->identity.kind != OBJECT_FILE)
        return false;
    pthread_mutex_lock(&lent->lock);
    const struct image *image = lent->image, *debug = lent->debug;
    pthread_mutex_unlock(&lent->lock);
    object->image = copy_of(image);
    if (object->image && debug != image)
        object->debug = copy_of(debug);
    return object->image != NULL;
}
