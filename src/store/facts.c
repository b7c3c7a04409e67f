#include "store/facts.h"

// A field's key is its tag, then one bit that tells a string from a number.
static uint64_t field_key(size_t number, bool is_string)
{
    return OPTIONAL_TAG(number) << 1 | is_string;
}

static void encode_field(const struct fact_field *field, size_t number, const void *place,
                         struct buffer *out)
{
    if (field->type == FIELD_STRING) {
        const char *text = *(const char *const *)place;
        if (text && *text) {
            varint_append(out, field_key(number, true));
            sized_append(out, text, strnlen(text, LIMIT_STRING));
        }
        return;
    }
    struct optional value;
    if (field->type == FIELD_OPTIONAL)
        value = *(const struct optional *)place;
    else
        value = (struct optional){*(const uint64_t *)place != 0, *(const uint64_t *)place};
    if (value.known) {
        varint_append(out, field_key(number, false));
        varint_append(out, value.value);
    }
}

void fact_encode(const struct fact_schema *schema, const void *fact, struct buffer *out)
{
    for (size_t i = 0; i < schema->field_count; i++)
        encode_field(&schema->fields[i], i, (const char *)fact + schema->fields[i].offset, out);
}

static struct error *decode_string(struct cursor text, void *place, struct buffer *storage)
{
    if (text.left > LIMIT_STRING)
        return error_new("a name of %zu bytes is past the limit of %d", text.left, LIMIT_STRING);
    if (text.left && memchr(text.next, 0, text.left))
        return error_new("a name holds a NUL byte");
    *(const char **)place = (const char *)storage->bytes + storage->size;
    buffer_append(storage, text.next, text.left);
    buffer_append(storage, "", 1);
    return NULL;
}

static struct error *decode_field(const struct fact_schema *schema, struct cursor *in,
                                  struct buffer *storage)
{
    uint64_t key = cursor_varint(in);
    bool is_string = key & 1;
    uint64_t tag = key >> 1;
    uint64_t number = cursor_varint(in);
    struct cursor text = cursor_slice(in, is_string ? number : 0);
    if (in->failed)
        return error_new("a field runs past its end");
    if (tag >> 1 >= schema->field_count)
        return unknown_tag("field", tag);

    const struct fact_field *field = &schema->fields[tag >> 1];
    void *place = storage->bytes + field->offset;
    if (is_string != (field->type == FIELD_STRING))
        return error_new("its %s has the wrong type", field->name);
    if (is_string)
        return decode_string(text, place, storage);
    if (field->type == FIELD_OPTIONAL)
        *(struct optional *)place = optional_of(number);
    else
        *(uint64_t *)place = number;
    return NULL;
}

struct error *fact_decode(const struct fact_schema *schema, struct cursor in,
                          struct buffer *storage)
{
    // A string is never longer than its stored form, so the storage will not move.
    storage->size = 0;
    memset(buffer_reserve(storage, schema->size + in.left), 0, schema->size);
    storage->size = schema->size;
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].type == FIELD_STRING)
            *(const char **)(void *)(storage->bytes + schema->fields[i].offset) = "";
    while (in.left)
        TRY(decode_field(schema, &in, storage));
    return NULL;
}
