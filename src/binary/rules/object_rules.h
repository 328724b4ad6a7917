/* What a binary says about unwinding from an offset. Any thread may call these, and all but a plain rule add
 * to the object's arena. */
#pragma once

#include "binary/object.h"
#include "binary/rules/call_site.h"

/* From its CFI; or else by convention, or from its instructions. Returns NULL if none of those tells. */
const struct frame_rule *object_rule(struct object *object, uint64_t offset, bool is_return);

/* Whether it is a file that has been sought, and was not found. */
bool object_lacks_binary(struct object *object);

/* For a return address. Returns NULL if the code is not at hand. */
const struct call_site *object_call_site(struct object *object, uint64_t offset);
