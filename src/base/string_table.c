#include "pagesnoop/base/string_table.h"

void string_table_deinit(struct string_table *table)
{
    VECTOR_FOR_EACH(string, &table->strings)
        free(string->text);
    VECTOR_FREE(&table->strings);
    map_deinit(&table->indexes);
}

size_t string_table_add(struct string_table *table, const char *text, uint64_t count)
{
    uint64_t hash = hash_text(text);
    for (uint64_t collisions = 0;; collisions++) {
        uint64_t *index = &map_slot(&table->indexes, hash, collisions)->number;
        if (!*index) {
            VECTOR_PUSH(&table->strings, (struct counted_string){xstrdup(text), 0});
            *index = table->strings.count;
        }
        struct counted_string *string = &table->strings.items[*index - 1];
        if (!strcmp(string->text, text)) {
            string->count += count;
            return *index - 1;
        }
    }
}
