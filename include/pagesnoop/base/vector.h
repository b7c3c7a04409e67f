// A growable array of any type. All zeros is an empty vector. The macros take a pointer to the
// vector and evaluate it more than once.
#pragma once

#include "pagesnoop/base/alloc.h"

#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

// Makes room for `extra` more items.
#define VECTOR_RESERVE(vector, extra)                                                              \
    ((vector)->capacity - (vector)->count >= (size_t)(extra)                                       \
         ? (void)0                                                                                 \
         : (void)((vector)->items =                                                                \
                      vector_grow((vector)->items, &(vector)->capacity, (vector)->count + (extra), \
                                  sizeof(__typeof__(*(vector)->items)))))

#define VECTOR_PUSH(vector, ...)                          \
    do {                                                  \
        VECTOR_RESERVE(vector, 1);                        \
        (vector)->items[(vector)->count] = (__VA_ARGS__); \
        (vector)->count++;                                \
    } while (0)

// Declares `item` as a pointer to each item in turn. The body must not grow the vector.
#define VECTOR_FOR_EACH(item, vector)                            \
    for (__typeof__ (&*(vector)->items)(item) = (vector)->items; \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define VECTOR_SORT(vector, compare)                                                              \
    ((vector)->count > 1                                                                          \
         ? qsort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare) \
         : (void)0)

// A binary search: the number of leading items for which `is_before`, an expression in the pointer
// `item`, holds. It must not hold for any item after them.
#define VECTOR_SEARCH(vector, item, is_before)                                \
    ({                                                                        \
        size_t low_ = 0;                                                      \
        for (size_t high_ = (vector)->count; low_ < high_;) {                 \
            size_t middle_ = low_ + (high_ - low_) / 2;                       \
            __typeof__ (&*(vector)->items)(item) = &(vector)->items[middle_]; \
            if (is_before)                                                    \
                low_ = middle_ + 1;                                           \
            else                                                              \
                high_ = middle_;                                              \
        }                                                                     \
        low_;                                                                 \
    })

#define VECTOR_FREE(vector)                       \
    do {                                          \
        free((void *)(vector)->items);            \
        (vector)->items = NULL;                   \
        (vector)->count = (vector)->capacity = 0; \
    } while (0)

// For a vector of pointers: frees what they point to as well.
#define VECTOR_FREE_ALL(vector)        \
    do {                               \
        VECTOR_FOR_EACH(item_, vector) \
            free(*item_);              \
        VECTOR_FREE(vector);           \
    } while (0)

NEVER_NULL void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
