#include "pagesnoop/pipeline/process_view.h"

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
    return memory_read(live_host_memory(self->live, self->process), address, bytes, size);
}

static size_t read_code(struct target_view *view, uint64_t address, void *bytes, size_t size)
{
    const struct process_view *self = unwrap(view);
    size_t from_file = code_read(self->code, &self->process->owner, address, bytes, size);
    return from_file ? from_file : read_data(view, address, bytes, size);
}

static bool find_mapping(struct target_view *view, uint64_t address, struct mapped_range *found)
{
    const struct mapping_range *range =
        address_space_find(unwrap(view)->process->owner.space, address);
    if (range)
        *found = (struct mapped_range){range->start, range->end, range->mapping->serial,
                                       range->protection};
    return range;
}

static uint64_t page_size(struct target_view *view, uint64_t address)
{
    const struct process_view *self = unwrap(view);
    const struct mapping_range *range = address_space_find(self->process->owner.space, address);
    if (!range || range->mapping->hugetlb)
        return range ? range->mapping->page_size : 0;
    const uint64_t sizes[] = {
        [PAGE_CLASS_BASE] = self->live->base_page_size, [PAGE_CLASS_HUGE] = self->live->pmd_size};
    return sizes[live_host_page_class(self->live, self->process, address)];
}

void process_view_init(struct process_view *view, struct live_host *live, struct code_library *code)
{
    *view = (struct process_view){
        .view = {.find_code = find_code,
                 .read_code = read_code,
                 .read_data = read_data,
                 .find_mapping = find_mapping,
                 .page_size = page_size},
        .live = live,
        .code = code,
    };
}

struct target_view *process_view_of(struct process_view *view, struct tracked_process *process)
{
    view->process = process;
    view->view.process = process->owner.serial;
    return &view->view;
}
