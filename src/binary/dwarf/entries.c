#include "binary/dwarf/entries.h"

#include <dwarf.h>
#include <inttypes.h>

#define MAX_ORIGINS 16

static const char *path_of(const struct debug_info *info, const Dwarf_Die *entry)
{
    if (package_unit_of(info->package, entry->cu))
        return info->package_image->path;
    const Dwarf *dwarf = dwarf_cu_getdwarf(entry->cu);
    vector_each (unit, &info->units)
        if (unit->dwo == dwarf)
            return unit->dwo_path;
    return dwarf == info->shared.dwarf ? info->shared.image->path : info->image->path;
}

void entry_warn_damage(struct debug_info *info, Dwarf_Die *entry, const char *cause)
{
    if (info->is_damaged)
        return;
    info->is_damaged = true;
    AUTO_FREE char *place =
        entry ? memory_format("the entry at %#" PRIx64, dwarf_dieoffset(entry)) : memory_string("a unit");
    warnings_add(
        info->warnings,
        "%s: some lines or inline frames are missing, since %s of its debug information cannot be read: %s",
        entry ? path_of(info, entry) : info->image->path, place, cause);
}

void entry_warn_libdw_error(struct debug_info *info, Dwarf_Die *entry)
{
    entry_warn_damage(info, entry, dwarf_errmsg(-1));
}

/* libdw looks for an entry of a DWARF 5 supplementary file in the main one. */
static bool follow_reference(const struct debug_info *info, Dwarf_Attribute *reference, Dwarf_Die *out)
{
    unsigned form = dwarf_whatform(reference);
    /* That is an offset in the .dwo file, and a package does not say where in that the unit was. */
    if (form == DW_FORM_ref_addr && package_unit_of(info->package, reference->cu))
        return false;
    if (form != DW_FORM_ref_sup4 && form != DW_FORM_ref_sup8)
        return dwarf_formref_die(reference, out) != NULL;
    Dwarf_Off offset = form == DW_FORM_ref_sup4 ? load_u32(reference->valp) : load_u64(reference->valp);
    return info->shared.dwarf && dwarf_offdie(info->shared.dwarf, offset, out);
}

/* dwarf_attr_integrate() would open a split unit's file if a reference led to its skeleton. */
static bool find_attribute(struct debug_info *info, Dwarf_Die *entry, unsigned name, Dwarf_Attribute *out)
{
    Dwarf_Die at = *entry;
    for (int steps = 0; steps < MAX_ORIGINS; steps++) {
        if (dwarf_attr(&at, name & ~INHERITED, out))
            return true;
        if (!(name & INHERITED) ||
            (!dwarf_attr(&at, DW_AT_abstract_origin, out) && !dwarf_attr(&at, DW_AT_specification, out)))
            return false;
        if (!follow_reference(info, out, &at) || dwarf_tag(&at) == DW_TAG_invalid)
            break;
    }
    entry_warn_damage(info, entry, "its origin cannot be found");
    return false;
}

const char *entry_string(struct debug_info *info, Dwarf_Die *entry, unsigned name)
{
    Dwarf_Attribute attribute;
    if (!find_attribute(info, entry, name, &attribute))
        return NULL;
    const struct package_unit *packaged = package_unit_of(info->package, attribute.cu);
    const char *string = packaged ? package_string(packaged, &attribute) : dwarf_formstring(&attribute);
    if (!string)
        entry_warn_damage(info, entry, packaged ? "its name cannot be found" : dwarf_errmsg(-1));
    return string;
}

Dwarf_Word entry_number(struct debug_info *info, Dwarf_Die *entry, unsigned name, Dwarf_Word absent)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    if (!find_attribute(info, entry, name, &attribute))
        return absent;
    if (dwarf_formudata(&attribute, &value) == 0)
        return value;
    entry_warn_libdw_error(info, entry);
    return absent;
}

char *unit_whole_path(struct debug_info *info, struct debug_unit *unit, const char *path)
{
    const char *folder = entry_string(info, &unit->entry, DW_AT_comp_dir);
    return path[0] == '/' || !folder || folder[0] != '/' ? memory_string(path)
                                                         : memory_format("%s/%s", folder, path);
}

const char *debug_info_name(struct debug_info *info, Dwarf_Die *entry)
{
    return entry_string(info, entry, INHERITED | DW_AT_name);
}

uint64_t debug_info_number(struct debug_info *info, Dwarf_Die *entry, unsigned attribute, uint64_t absent)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    bool flag;
    if (!find_attribute(info, entry, INHERITED | attribute, &found))
        return absent;
    if (dwarf_formflag(&found, &flag) == 0)
        return flag;
    return dwarf_formudata(&found, &number) == 0 ? number : absent;
}

bool debug_info_follow(struct debug_info *info, Dwarf_Die *entry, unsigned attribute, Dwarf_Die *out)
{
    Dwarf_Attribute reference;
    Dwarf_Die found;
    if (!find_attribute(info, entry, INHERITED | attribute, &reference) ||
        !follow_reference(info, &reference, &found))
        return false;
    *out = found;
    return true;
}
