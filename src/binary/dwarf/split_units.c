#include "binary/dwarf/split_units.h"

#include <dwarf.h>
#include <errno.h>

/* `why` is what opening it gave. */
static void warn_missing_dwo(const struct debug_info *info, const char *path, int why)
{
    if (why == ENOENT || why == EINVAL || why == ENOEXEC)
        warnings_add(info->warnings,
                     "%s: inline frames are missing, since %s is missing or is not an ELF file",
                     info->image->path, path);
    else
        warnings_add(info->warnings, "%s: inline frames are missing, since %s cannot be opened: %s",
                     info->image->path, path, strerror(why));
}

/* libdw would open whatever is at the path, even a FIFO. So it is asked only once we have the file open. */
static bool link_dwo(struct debug_unit *unit, struct image *dwo, Dwarf_Die *root, struct error *err)
{
    if (!debug_sections_check_dwo(dwo, err))
        return false;
    if (dwarf_cu_info(unit->entry.cu, NULL, NULL, NULL, root, NULL, NULL, NULL) == 0 && root->addr)
        return true;
    if (!debug_sections_try_libelf(dwo, err))
        return false;
    return error_set(err, "it is damaged or from another build");
}

/* A section of the binary's own, from the offset in one of a skeleton's attributes on. */
static struct bytes section_from(struct debug_info *info, struct debug_unit *unit, const char *name,
                                 unsigned attribute)
{
    struct cursor in = cursor_over(image_section(info->own.image, name).bytes);
    cursor_skip(&in, entry_number(info, &unit->entry, attribute, 0));
    return cursor_bytes(&in, cursor_left(&in));
}

static bool open_packaged_unit(struct debug_info *info, struct debug_unit *unit, Dwarf_Die *root,
                               struct error *err)
{
    bool is_gnu = dwarf_hasattr(&unit->entry, DW_AT_GNU_addr_base);
    struct skeleton skeleton = {
        .is_gnu = is_gnu,
        .addresses = section_from(info, unit, ".debug_addr", is_gnu ? DW_AT_GNU_addr_base : DW_AT_addr_base),
        .ranges = section_from(info, unit, ".debug_ranges", DW_AT_GNU_ranges_base)};
    dwarf_cu_info(unit->entry.cu, NULL, NULL, NULL, NULL, &skeleton.id, NULL, NULL);
    if (dwarf_hasattr(&unit->entry, DW_AT_low_pc) && dwarf_lowpc(&unit->entry, &skeleton.base) != 0)
        return error_set(err, "a skeleton unit is damaged: %s", dwarf_errmsg(-1));
    return package_open_unit(info->package, &skeleton, root, err) != NULL;
}

bool split_unit_open(struct debug_info *info, struct debug_unit *unit, Dwarf_Die *root)
{
    struct error err;
    if (info->package && open_packaged_unit(info, unit, root, &err))
        return true;
    const char *name = entry_string(info, &unit->entry, DW_AT_dwo_name);
    if (!name)
        name = entry_string(info, &unit->entry, DW_AT_GNU_dwo_name);
    AUTO_FREE char *path = unit_whole_path(info, unit, name ? name : "");
    struct image *dwo = image_open(path);
    if (!dwo) {
        if (info->package)
            warnings_add(info->warnings, "%s: inline frames are missing, since %s", info->package_image->path,
                         err.message);
        else
            warn_missing_dwo(info, path, errno);
        return false;
    }
    bool is_linked = link_dwo(unit, dwo, root, &err);
    image_close(dwo);
    if (!is_linked) {
        warnings_add(info->warnings, "%s: inline frames are missing, since %s", path, err.message);
        return false;
    }
    unit->dwo = dwarf_cu_getdwarf(root->cu);
    unit->dwo_path = memory_string(path);
    return true;
}
