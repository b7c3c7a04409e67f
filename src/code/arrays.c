#include "code/arrays.h"

// Two equal readings say nothing of the time between them if the array comes and goes. So each
// change after the first makes it wait longer.
#define SETTLING_TIME (100 * MILLISECOND)

enum {
    MOST_RANK = 15,
    MOST_ARRAYS = 4096,
    MOST_CANDIDATES = 1 << 15,
    MOST_DOUBLINGS = 10,
    LONGEST_READ = 16 << 10,
};

// As of gfortran 8.
struct descriptor {
    uint64_t base, offset, element_size;
    uint32_t version;
    uint8_t rank, type;
    uint16_t attribute;
    uint64_t span;
    struct {
        uint64_t stride;
        int64_t lower, upper;
    } dimensions[MOST_RANK];
};

#define HEADER_SIZE offsetof(struct descriptor, dimensions)
#define DIMENSION_SIZE ((sizeof(struct descriptor) - HEADER_SIZE) / MOST_RANK)

struct array {
    struct extent descriptor, data;
    char *name;
    uint64_t trusted_from;
    unsigned changes;
};

struct code_arrays {
    VECTOR(struct array) all; // by their descriptors within each image
    extent_list images;
    uint64_t read_at;
    char *name;
};

static bool is_fortran_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return strstr(name, "_MOD_") || (dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")]);
}

static bool has_descriptor_size(uint64_t size)
{
    return size > HEADER_SIZE && size <= sizeof(struct descriptor) &&
           (size - HEADER_SIZE) % DIMENSION_SIZE == 0;
}

// C's static variables are numbered like Fortran's saved ones, so those count only beside a module
// or a main program.
bool code_file_has_arrays(struct code_file *file, pid_t tid)
{
    if (file->has_sought_arrays || !file->binary)
        return file->arrays.count;
    file->has_sought_arrays = true;
    code_file_seek_debug_file(file, tid);
    if (file->binary->file->pointer_size != sizeof(uint64_t) || !binary_is_fortran(file->binary))
        return false;
    const struct symbol_table *table = binary_symbols(file->binary, SYMBOL_VARIABLE);
    struct extent symbol;
    for (size_t i = 0, tried = 0; tried < MOST_CANDIDATES && symbol_table_at(table, i, &symbol);
         i++) {
        if (!has_descriptor_size(symbol.size))
            continue;
        tried++;
        AUTO_ALIASES alias_list names = symbol_table_aliases(table, symbol);
        if (names.count && is_fortran_name(names.items[0].name))
            VECTOR_PUSH(&file->arrays, symbol);
    }
    return file->arrays.count;
}

struct code_arrays *code_arrays_create(void)
{
    return xcalloc(1, sizeof(struct code_arrays));
}

void code_arrays_destroy(struct code_arrays *arrays)
{
    if (!arrays)
        return;
    VECTOR_FOR_EACH(array, &arrays->all)
        free(array->name);
    VECTOR_FREE(&arrays->all);
    VECTOR_FREE(&arrays->images);
    free(arrays->name);
    free(arrays);
}

bool code_arrays_cover(const struct code_arrays *arrays, uint64_t ip)
{
    VECTOR_FOR_EACH(image, &arrays->images)
        if (ip - image->start < image->size)
            return true;
    return false;
}

void code_arrays_add(struct code_arrays *arrays, const struct code_image *image)
{
    VECTOR_PUSH(&arrays->images, image->extent);
    VECTOR_FOR_EACH(symbol, &image->file->arrays) {
        struct array array = {.descriptor = {symbol->start + image->load_bias, symbol->size}};
        if (arrays->all.count < MOST_ARRAYS &&
            (array.name = binary_name(image->file->binary, SYMBOL_VARIABLE, *symbol)))
            VECTOR_PUSH(&arrays->all, array);
    }
    arrays->read_at = 0;
}

// Empty unless all its numbers agree with each other, and with a whole, contiguous array.
static struct extent data_of(const struct descriptor *array, uint64_t size)
{
    uint64_t count = 1, offset = 0, bytes;
    if (!array->base || array->version || HEADER_SIZE + array->rank * DIMENSION_SIZE != size)
        return (struct extent){0};
    for (size_t i = 0; i < array->rank; i++) {
        int64_t lower = array->dimensions[i].lower, upper = array->dimensions[i].upper;
        offset -= (uint64_t)lower * count;
        if (array->dimensions[i].stride != count || upper < lower ||
            __builtin_mul_overflow(count, (uint64_t)upper - (uint64_t)lower + 1, &count))
            return (struct extent){0};
    }
    bool is_sound = offset == array->offset &&
                    (!array->span || array->span == array->element_size) &&
                    !__builtin_mul_overflow(count, array->element_size, &bytes);
    return is_sound ? (struct extent){array->base, bytes} : (struct extent){0};
}

static void note(struct array *array, struct extent data, uint64_t now)
{
    if (data.start == array->data.start && data.size == array->data.size)
        return;
    array->data = data;
    array->trusted_from = now + (array->changes ? SETTLING_TIME << array->changes : 0);
    array->changes += array->changes < MOST_DOUBLINGS;
}

// A module's descriptors lie together, so one read gets many.
static void read_all(struct code_arrays *arrays, struct target_view *view, uint64_t now)
{
    uint8_t bytes[LONGEST_READ];
    struct extent read = {0};
    VECTOR_FOR_EACH(array, &arrays->all) {
        struct extent wanted = array->descriptor;
        if (wanted.start < read.start || wanted.start + wanted.size > read.start + read.size) {
            uint64_t size = wanted.size;
            for (const struct array *next = array + 1;
                 next < arrays->all.items + arrays->all.count &&
                 next->descriptor.start - wanted.start <= sizeof(bytes) - sizeof(struct descriptor);
                 next++)
                size = max_u64(size, next->descriptor.start + next->descriptor.size - wanted.start);
            read = (struct extent){wanted.start, view->read_data(view, wanted.start, bytes, size)};
        }
        struct descriptor descriptor = {0};
        if (wanted.start + wanted.size <= read.start + read.size)
            memcpy(&descriptor, bytes + (wanted.start - read.start), wanted.size);
        note(array, data_of(&descriptor, wanted.size), now);
    }
    arrays->read_at = now;
}

const char *code_arrays_find(struct code_arrays *arrays, struct target_view *view, uint64_t address,
                             uint64_t time, const struct clock *clock, uint64_t *descriptor)
{
    if (time > arrays->read_at)
        read_all(arrays, view, clock->now());
    // A pointer's descriptor looks the same, and stays when its target has gone.
    alias_list holders = {0};
    bool is_trusted = true;
    VECTOR_FOR_EACH(array, &arrays->all) {
        if (address - array->data.start >= array->data.size)
            continue;
        is_trusted &= time >= array->trusted_from;
        *descriptor = array->descriptor.start;
        VECTOR_PUSH(&holders, (struct alias){.name = array->name});
    }
    free(arrays->name);
    arrays->name = !is_trusted || !holders.count ? NULL
                   : holders.count == 1          ? xstrdup(holders.items[0].name)
                                                 : aliases_name(&holders);
    VECTOR_FREE(&holders);
    return arrays->name;
}
