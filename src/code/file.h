// One version of one mapped file, shared by all the processes that map it.
#pragma once

#include "code/object.h"
#include "pagesnoop/source/source.h"
#include "pagesnoop/symbols/binary.h"

#include <sys/types.h>

struct code_file {
    uint64_t serial; // never reused
    char *path;
    char *build_id;
    struct stat status;    // tells this version from the next
    struct binary *binary; // NULL while it is closed, and for a file that could not be read
    bool sought_debug_file;
    // Its lines go into the stream: they are cheap, asked for, or not to be found later.
    bool owes_lines;
    uint64_t last_used; // in rounds of tidying
    struct code_object object;
    struct map functions; // offset to the boundaries of the function around it
    struct map folded;    // the symbols of functions that may share their code with others
    struct map rules;     // offset to its struct frame_rule
    bool has_sought_arrays;
    extent_list arrays; // the variables that may be descriptors of Fortran's
};

// Whether `binary` holds what the file held.
bool code_file_is(const struct code_file *file, const struct binary *binary);
// Takes the binary.
void code_file_open(struct code_file *file, struct binary *binary);
// Keeps the ids, and releases the descriptors and tables.
void code_file_close(struct code_file *file);
// Retires the ids too.
void code_file_destroy(struct code_file *file);
// Sends its sites again with their lines and types, if it owes them. This can take seconds.
void code_file_publish_lines(struct code_file *file);

// `tid` is a thread that maps the file: a debug file is sought in our root, and then in its.
void code_file_seek_debug_file(struct code_file *file, pid_t tid);
// The offsets of the function around `offset`; false if none is known.
bool code_file_function(struct code_file *file, pid_t tid, uint64_t offset, struct extent *found);
struct frame_rule code_file_rule(struct code_file *file, pid_t tid, uint64_t offset);
// `caller` is the offset of the call that led there, or 0.
uint64_t code_file_site(struct code_file *file, pid_t tid, uint64_t offset, uint64_t caller,
                        struct target_view *view, uint64_t ip);
// `address` is the file's own. Returns a symbol's id, or 0.
uint64_t code_file_variable(struct code_file *file, pid_t tid, uint64_t address);
// A symbol without a size, for memory that lies outside the file.
uint64_t code_file_array(struct code_file *file, const char *name);
