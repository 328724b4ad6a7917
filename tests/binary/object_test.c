#include "support.h"

#include "binary/elf/locate.h"
#include "binary/rules/object_rules.h"
#include "binary/symbols/elf_symbols.h"

/* Returns the offset of main() in this program. */
static uint64_t open_self(struct objects *objects, struct object **object)
{
    struct image *image = image_open("/proc/self/exe");
    *object = locate_given(objects, image, NULL);
    return (uint64_t)(image_bytes_at(image, elf_symbols_value(image, "main"), PF_X).data - image->data);
}

TEST(asking_for_a_source_again_takes_no_memory)
{
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct objects *objects = objects_new(&(struct object_search){0}, &warnings);
    struct object *object;
    uint64_t offset = open_self(objects, &object);
    const struct source_chain *source = object_source(object, offset);
    const char *next = object->arena.next;
    assert_ptr_equal(object_source(object, offset), source);
    assert_ptr_equal(object->arena.next, next);
    if (source)
        assert_contains(source->places[source->count - 1].file, "object_test.c");
    objects_free(objects);
    if (!source)
        skip_because("needs a build with debug information");
}

TEST(code_of_an_unknown_architecture_has_names_but_no_unwind_rules)
{
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct objects *objects = objects_new(&(struct object_search){0}, &warnings);
    struct object *object;
    uint64_t offset = open_self(objects, &object), into;
    assert_true(!object->image->arch || object_rule(object, offset, false));
    object->image->arch = NULL;
    assert_null(object_rule(object, offset, false));
    assert_string_equal(object_symbol(object, offset, &into)->name, "main");
    objects_free(objects);
}

TEST(a_recorders_symbol_outlasts_its_binary)
{
    CLEANUP(warnings_free) struct warnings warnings = {0};
    struct objects *objects = objects_new(&(struct object_search){0}, &warnings);
    objects->origin.live = true;
    struct object *object;
    uint64_t offset = open_self(objects, &object), into;
    const struct symbol *symbol = object_symbol(object, offset, &into);
    assert_ptr_equal(object_symbol(object, offset + 1, &into), symbol);
    memset(object->symbols.items, 0, object->symbols.count * sizeof *symbol);
    object_close_files(object);
    assert_non_null(symbol->name);
    assert_string_equal(symbol->name, "main");
    objects_free(objects);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(asking_for_a_source_again_takes_no_memory),
        cmocka_unit_test(code_of_an_unknown_architecture_has_names_but_no_unwind_rules),
        cmocka_unit_test(a_recorders_symbol_outlasts_its_binary),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
