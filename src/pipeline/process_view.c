#include "pipeline/process_view.h"

static struct process_view *unwrap(struct target_view *view)
{
    return CONTAINER_OF(view, struct process_view, view);
}

static bool find_code(struct target_view *view, uint64_t ip, struct code_location *location)
{
    const struct process_view *self = unwrap(view);
    return code_locate(self->code, &self->process->owner, ip, location);
}

static size_t read_data(struct target_view *view, uint64_t address, void *bytes, size_t size)
{
    const struct process_view *self = unwrap(view);
    return HOST_ASK(self->inspector, read, 0, self->process, address, bytes, size);
}

static size_t read_code(struct target_view *view, uint64_t address, void *bytes, size_t size)
{
    const struct process_view *self = unwrap(view);
    size_t from_file = code_read(self->code, &self->process->owner, address, bytes, size);
    return from_file ? from_file : read_data(view, address, bytes, size);
}

static const struct mapping_range *find_range(struct target_view *view, uint64_t address)
{
    return address_space_find(unwrap(view)->process->owner.space, address);
}

static uint64_t page_size(struct target_view *view, uint64_t address)
{
    const struct process_view *self = unwrap(view);
    const struct mapping_range *range = find_range(view, address);
    return range ? HOST_ASK(self->inspector, page_size, 0, self->process, range, address) : 0;
}

static uint64_t thread_pointer(struct target_view *view)
{
    return HOST_ASK(unwrap(view)->inspector, thread_pointer, 0, unwrap(view)->process);
}

void process_view_init(struct process_view *view, struct inspector *inspector,
                       struct code_library *code)
{
    *view = (struct process_view){
        .view = {.find_code = find_code,
                 .read_code = read_code,
                 .read_data = read_data,
                 .find_range = find_range,
                 .page_size = page_size,
                 .thread_pointer = thread_pointer},
        .inspector = inspector,
        .code = code,
    };
}

struct target_view *process_view_of(struct process_view *view, struct tracked_process *process)
{
    view->process = process;
    view->view.process = process->owner.serial;
    return &view->view;
}
