// Gathers the words of struct process_snapshot from a live process.
#pragma once

#include "pagesnoop/model/address_space.h"
#include "pagesnoop/runtime/runtime.h"

#include <sys/types.h>

// Adds the runtimes that a mapped file of code is or holds. The file is only read, and only once
// however many processes and threads ask.
void runtimes_add_file(struct buffer *words, pid_t tid, const struct mapping_range *range);
// Adds what a layout, found in one mapping, says of the whole process.
void runtimes_add_layout(struct buffer *words, enum heap_layout layout);

// Adds which of the runtimes' settings the process was started with.
void configured_add(struct buffer *words, pid_t tid, const struct process_snapshot *process);
// Whether its environment could be read. Some servers write their title over it.
bool configured_is_known(const struct process_snapshot *process);
// Whether the variable is set, to whatever value.
bool configured_sets(const struct process_snapshot *process, const struct assignment *assignment);
// The items of the value that the process lacks, joined as the variable takes them. Free them.
char *configured_lacks(const struct process_snapshot *process, const struct assignment *assignment);
bool configured_has_options(const struct process_snapshot *process,
                            const struct runtime_setting *setting);
// Whether it is in a unit of a systemd that has MemoryTHP=.
bool configured_has_unit_switch(const struct process_snapshot *process);

// Reads the first words of the first resident page at or after `*address`, and moves that there.
// An address inside a page is read as it is. False if nothing is resident, or the process is gone.
typedef bool page_head_reader(void *context, uint64_t *address, uint64_t words[6]);
// Tells the mallocs and Python's pools from other makers of an anonymous mapping, by their headers.
enum heap_layout heap_layout_find(uint64_t start, uint64_t end, page_head_reader *read_head,
                                  void *context);
