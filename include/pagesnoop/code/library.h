// The code and names behind addresses: opens each mapped ELF file once, through its process, and
// publishes the objects, symbols and sites that samples refer to.
#pragma once

#include "pagesnoop/base/clock.h"
#include "pagesnoop/model/address_space.h"
#include "pagesnoop/model/publisher.h"
#include "pagesnoop/source/source.h"
#include "pagesnoop/symbols/frame_rule.h"

#include <sys/types.h>

struct code_library;

// The process that an address belongs to.
struct code_owner {
    uint64_t serial; // unique to one program image
    pid_t pid;
    // The thread to ask /proc about: the main one, or once that has gone, one that ran lately.
    pid_t tid;
    struct address_space *space;
};

// Without `has_files` nothing on this machine is read: sites get an object and an offset only.
// `start_time` is when sampling began, by clock_now.
struct code_library *code_library_create(struct publisher *publisher, bool has_files,
                                         uint64_t start_time);
void code_library_destroy(struct code_library *library);

bool code_locate(struct code_library *library, const struct code_owner *owner, uint64_t ip,
                 struct code_location *location);
// False if no code is there.
bool code_frame_rule(struct code_library *library, const struct code_owner *owner, uint64_t address,
                     struct frame_rule *rule);

// Reads from the mapped file. Returns 0 for code that has no unchanging file behind it.
size_t code_read(struct code_library *library, const struct code_owner *owner, uint64_t address,
                 void *bytes, size_t size);

// Opens the file behind a range of code ahead of its naming, while the process is likely to live.
void code_prepare(struct code_library *library, const struct code_owner *owner,
                  const struct mapping_range *range);
// Both run once for every sample, and return a published id or 0. The range is the one that holds
// the address, or NULL, as for the kernel's. A new site is disassembled through `view`, unless that
// is NULL. `caller` lies within the call that led to the instruction, or is 0.
uint64_t code_site(struct code_library *library, const struct code_owner *owner,
                   const struct mapping_range *range, uint64_t ip, uint64_t caller,
                   struct target_view *view);
uint64_t code_variable(struct code_library *library, const struct code_owner *owner,
                       const struct mapping_range *range, uint64_t address);
// The same for the Fortran array on the heap that a sample went to. `clock` may be NULL.
uint64_t code_array(struct code_library *library, const struct code_owner *owner,
                    const struct sample *sample, struct target_view *view,
                    const struct clock *clock);

// The process has exited or called exec, and all its samples have been published.
void code_forget(struct code_library *library, const struct code_owner *owner);
// Called about once a second, and with `last` at the end, while no id that was handed out is
// waiting to be published: names generated code, and retires what has gone unused.
void code_tidy(struct code_library *library, bool last);
