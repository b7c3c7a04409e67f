// One process's Fortran arrays on the heap, by the descriptors that gfortran keeps of them in
// module variables and saved ones.
#pragma once

#include "code/image.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/source/source.h"

struct code_arrays;

// Whether the open file has variables that may be descriptors.
bool code_file_has_arrays(struct code_file *file, pid_t tid);

struct code_arrays *code_arrays_create(void);
void code_arrays_destroy(struct code_arrays *arrays);
// Whether the code at this address belongs to an image that was added.
bool code_arrays_cover(const struct code_arrays *arrays, uint64_t ip);
void code_arrays_add(struct code_arrays *arrays, const struct code_image *image);

// The name of the array that held the address at `time`, or NULL. Sets where its descriptor is.
// The name lasts until the next call.
const char *code_arrays_find(struct code_arrays *arrays, struct target_view *view, uint64_t address,
                             uint64_t time, const struct clock *clock, uint64_t *descriptor);
