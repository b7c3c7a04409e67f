#include "pagesnoop/code/library.h"

#include "code/arrays.h"
#include "code/image.h"
#include "code/jit.h"
#include "code/kernel.h"
#include "pagesnoop/base/clock.h"

#include <string.h>
#include <sys/mman.h>

enum {
    BINDING_SLOTS = 1024,
    // Each holds a descriptor. Later processes get sites without names.
    MOST_NAMED_JITS = 128,
};

// What a range turned out to be, so that later samples in it need no system call.
struct binding {
    uint64_t mapping, start, end, announced;
    uint64_t generation;     // of the files
    struct code_image image; // for code, only its file
    uint64_t bias;           // for code: an address plus this is its offset in the file
};

struct code_library {
    struct code_files files;
    struct code_kernel kernel;
    struct map jits, arrays; // by the owner's serial
    struct binding code[BINDING_SLOTS], data[BINDING_SLOTS];
};

struct code_library *code_library_create(struct publisher *publisher, bool has_files,
                                         uint64_t start_time)
{
    struct code_library *library = xcalloc(1, sizeof(*library));
    library->files = (struct code_files){
        .publisher = publisher, .has_files = has_files, .start_time = start_time, .generation = 1};
    library->kernel = (struct code_kernel){.object.publisher = publisher, .may_read = has_files};
    return library;
}

void code_library_destroy(struct code_library *library)
{
    if (!library)
        return;
    MAP_FOR_EACH(entry, &library->jits)
        code_jit_destroy(entry->value.pointer);
    map_deinit(&library->jits);
    MAP_FOR_EACH(entry, &library->arrays)
        code_arrays_destroy(entry->value.pointer);
    map_deinit(&library->arrays);
    code_kernel_deinit(&library->kernel);
    code_files_deinit(&library->files);
    free(library);
}

typedef void binder(struct code_library *library, const struct code_owner *owner,
                    const struct mapping_range *range, struct binding *binding);

static const struct binding *bind_range(struct code_library *library,
                                        const struct code_owner *owner,
                                        const struct mapping_range *range, struct binding *slots,
                                        binder *fill)
{
    uint64_t mapping = range->mapping->serial;
    struct binding *binding = &slots[hash_u64(mapping ^ range->start) % BINDING_SLOTS];
    if (binding->mapping != mapping || binding->start != range->start ||
        binding->end != range->end || binding->announced != range->announced ||
        binding->generation != library->files.generation) {
        *binding = (struct binding){.mapping = mapping,
                                    .start = range->start,
                                    .end = range->end,
                                    .announced = range->announced};
        fill(library, owner, range, binding);
        binding->generation = library->files.generation;
    }
    if (binding->image.file)
        code_files_touch(&library->files, binding->image.file);
    return binding;
}

static pid_t thread_of(const struct code_owner *owner)
{
    return owner->tid ? owner->tid : owner->pid;
}

// Runtimes that keep writing and executing apart map their code twice, from a memfd.
static bool may_be_generated(const struct tracked_mapping *mapping)
{
    return mapping->shared || starts_with(mapping->name, "/memfd:");
}

// Some programs copy their text onto huge pages, at the addresses that it had.
static void bind_copied_text(struct code_library *library, const struct code_owner *owner,
                             const struct mapping_range *range, struct binding *binding)
{
    struct code_image image =
        code_image_find(&library->files, thread_of(owner), owner->space, range);
    if (!image.file)
        return;
    uint64_t middle = range->start + (range->end - range->start) / 2 - image.load_bias;
    VECTOR_FOR_EACH(segment, &image.file->binary->file->segments) {
        if (segment->executable && middle - segment->address < segment->file_size) {
            binding->image.file = image.file;
            binding->bias = segment->offset - segment->address - image.load_bias;
        }
    }
}

static void bind_code(struct code_library *library, const struct code_owner *owner,
                      const struct mapping_range *range, struct binding *binding)
{
    const struct tracked_mapping *mapping = range->mapping;
    if (!mapping_is_named_file(mapping) && strcmp(mapping->name, "[vdso]") != 0) {
        bind_copied_text(library, owner, range, binding);
        return;
    }
    binding->bias = mapping->has_file ? mapping->bias : -range->start;
    binding->image.file = code_files_open(&library->files, thread_of(owner), range);
    if (!binding->image.file && !may_be_generated(mapping))
        binding->image.file = code_files_unread(&library->files, mapping);
}

// NULL for generated code. Turns the address into its offset in the file.
static struct code_file *file_of_code(struct code_library *library, const struct code_owner *owner,
                                      const struct mapping_range *range, uint64_t *address)
{
    const struct binding *binding = bind_range(library, owner, range, library->code, bind_code);
    *address += binding->bias;
    return binding->image.file;
}

static bool is_readable(const struct code_file *file)
{
    return file && file->binary && !file->binary->file->changed;
}

// The file, if it can be read and the process cannot have written over its private copy.
static struct code_file *unchanging_file(struct code_library *library,
                                         const struct code_owner *owner,
                                         const struct mapping_range *range, uint64_t *address)
{
    struct code_file *file = file_of_code(library, owner, range, address);
    return is_readable(file) && !range->was_writable ? file : NULL;
}

bool code_locate(struct code_library *library, const struct code_owner *owner, uint64_t ip,
                 struct code_location *location)
{
    const struct mapping_range *range = address_space_find(owner->space, ip);
    if (!range)
        return false;
    *location = (struct code_location){.offset = ip, .start = range->start, .end = range->end};
    uint64_t offset = ip;
    struct code_file *file = unchanging_file(library, owner, range, &offset);
    if (!file)
        return true;
    location->file = file->serial;
    location->offset = offset;
    struct extent function;
    if (code_file_function(file, thread_of(owner), location->offset, &function)) {
        location->function_start = ip - (location->offset - function.start);
        location->function_end = location->function_start + function.size;
    }
    return true;
}

bool code_frame_rule(struct code_library *library, const struct code_owner *owner, uint64_t address,
                     struct frame_rule *rule)
{
    const struct mapping_range *range = address_space_find(owner->space, address);
    if (!range || !(range->protection & PROT_EXEC))
        return false;
    struct code_file *file = file_of_code(library, owner, range, &address);
    // A file that cannot be read may well have no frame pointers.
    *rule = is_readable(file) ? code_file_rule(file, thread_of(owner), address)
                              : (struct frame_rule){.kind = file ? RULE_UNUSABLE : RULE_NONE};
    return true;
}

size_t code_read(struct code_library *library, const struct code_owner *owner, uint64_t address,
                 void *bytes, size_t size)
{
    const struct mapping_range *range = address_space_find(owner->space, address);
    uint64_t offset = address;
    struct code_file *file = range ? unchanging_file(library, owner, range, &offset) : NULL;
    if (!file)
        return 0;
    size_t got =
        elf_file_read(file->binary->file, offset, bytes, min_u64(size, range->end - address));
    return elf_file_intact(file->binary->file) ? got : 0;
}

static struct code_jit *jit_of(struct code_library *library, const struct code_owner *owner)
{
    union map_value *slot = map_slot(&library->jits, owner->serial, 0);
    if (!slot->pointer) {
        bool named = library->files.has_files && library->jits.count <= MOST_NAMED_JITS;
        slot->pointer =
            code_jit_create(library->files.publisher, owner->pid, named ? thread_of(owner) : 0);
    }
    code_jit_survey(slot->pointer, thread_of(owner), owner->space);
    return slot->pointer;
}

void code_prepare(struct code_library *library, const struct code_owner *owner,
                  const struct mapping_range *range)
{
    bind_range(library, owner, range, library->code, bind_code);
}

uint64_t code_site(struct code_library *library, const struct code_owner *owner,
                   const struct mapping_range *range, uint64_t ip, uint64_t caller,
                   struct target_view *view)
{
    if (address_is_kernel(ip))
        return code_kernel_site(&library->kernel, ip);
    if (!range)
        return 0;
    uint64_t offset = ip;
    struct code_file *file = file_of_code(library, owner, range, &offset);
    if (!file)
        return code_jit_site(jit_of(library, owner), ip, view);
    bool is_near = caller >= range->start && caller < range->end;
    return code_file_site(file, thread_of(owner), offset, is_near ? caller + (offset - ip) : 0,
                          view, ip);
}

static void bind_data(struct code_library *library, const struct code_owner *owner,
                      const struct mapping_range *range, struct binding *binding)
{
    binding->image = code_image_find(&library->files, thread_of(owner), owner->space, range);
}

uint64_t code_variable(struct code_library *library, const struct code_owner *owner,
                       const struct mapping_range *range, uint64_t address)
{
    if (!library->files.has_files)
        return 0;
    if (address_is_kernel(address))
        return code_kernel_variable(&library->kernel, address);
    if (!range)
        return 0;
    const struct code_image *image =
        &bind_range(library, owner, range, library->data, bind_data)->image;
    if (address - image->extent.start >= image->extent.size)
        return 0;
    return code_file_variable(image->file, thread_of(owner), address - image->load_bias);
}

static const struct code_image *image_at(struct code_library *library,
                                         const struct code_owner *owner, uint64_t address)
{
    const struct mapping_range *range = address_space_find(owner->space, address);
    const struct code_image *image =
        range ? &bind_range(library, owner, range, library->data, bind_data)->image : NULL;
    return image && address - image->extent.start < image->extent.size ? image : NULL;
}

// A file's arrays are looked for once its code has been sampled.
static struct code_arrays *arrays_of(struct code_library *library, const struct code_owner *owner,
                                     uint64_t ip)
{
    struct code_arrays *arrays = map_pointer(&library->arrays, owner->serial, 0);
    const struct mapping_range *range = address_space_find(owner->space, ip);
    uint64_t offset = ip;
    struct code_file *file = range ? file_of_code(library, owner, range, &offset) : NULL;
    if (!file || !code_file_has_arrays(file, thread_of(owner)) ||
        (arrays && code_arrays_cover(arrays, ip)))
        return arrays;
    const struct code_image *image = image_at(library, owner, ip);
    if (image && !arrays)
        arrays = map_slot(&library->arrays, owner->serial, 0)->pointer = code_arrays_create();
    if (image)
        code_arrays_add(arrays, image);
    return arrays;
}

uint64_t code_array(struct code_library *library, const struct code_owner *owner,
                    const struct sample *sample, struct target_view *view,
                    const struct clock *clock)
{
    struct code_arrays *arrays =
        library->files.has_files && clock ? arrays_of(library, owner, sample->ip) : NULL;
    uint64_t time = library->files.start_time + sample->time * MICROSECOND, descriptor;
    const char *name =
        arrays ? code_arrays_find(arrays, view, sample->address, time, clock, &descriptor) : NULL;
    const struct code_image *image = name ? image_at(library, owner, descriptor) : NULL;
    return image ? code_file_array(image->file, name) : 0;
}

void code_forget(struct code_library *library, const struct code_owner *owner)
{
    code_arrays_destroy(map_pointer(&library->arrays, owner->serial, 0));
    map_remove(&library->arrays, owner->serial, 0);
    struct code_jit *jit = map_pointer(&library->jits, owner->serial, 0);
    if (!jit)
        return;
    code_jit_name_sites(jit, true);
    code_jit_destroy(jit);
    map_remove(&library->jits, owner->serial, 0);
}

void code_tidy(struct code_library *library, bool last)
{
    MAP_FOR_EACH(entry, &library->jits)
        code_jit_name_sites(entry->value.pointer, last);
    code_files_tidy(&library->files, last);
    code_kernel_tidy(&library->kernel);
}
