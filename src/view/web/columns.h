/* Packs numbers and text so that they take little room in a page. page/unpack.js undoes it. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"

/* Adds the bytes deflated, in base64, as a JSON string. */
void columns_add_bytes(struct buffer *out, struct bytes bytes);

/* Adds a JSON object with the numbers. Bytes of equal significance go together, which compresses best. */
void columns_add_numbers(struct buffer *out, const u64_vector *numbers);
