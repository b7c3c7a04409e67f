// Finds this machine's copies of the files that a stream names. A file is used only if its build
// id is the one that was recorded.
#pragma once

#include "code/site_typer.h"

struct known_object {
    struct object *fact;
    bool sought;
    bool differs;          // another build stands at its path
    struct binary *binary; // or NULL
    bool has_read_dwarf;
    struct debug_info *dwarf;
    struct site_typer *typer;

    // For the resolvers.
    bool is_missing, has_stored_lines;
    uint64_t samples_without_dwarf;
};

struct known_objects {
    int root;
    bool is_offline; // ask no debuginfod server
    struct map by_id;
    unsigned open;
};

void known_objects_init(struct known_objects *objects);
void known_objects_deinit(struct known_objects *objects);
void known_objects_add(struct known_objects *objects, const struct object *fact);
void known_objects_forget(struct known_objects *objects, uint64_t id);

// Opens its files if it can, and may close those of all others. NULL for an unknown id.
struct known_object *known_objects_open(struct known_objects *objects, uint64_t id);

// For an object whose binary is open. NULL if it has none.
struct debug_info *known_object_dwarf(struct known_object *object);
// Fills in the site's type as site_typer_fill does. The object may be NULL.
void known_object_type_site(struct known_object *object, struct publisher *publisher,
                            struct site *site);

// Why a sought object has no binary, or why its binary has no debug information, with the cure.
// Free the result.
char *known_object_why_missing(const struct known_object *object);
char *known_object_why_bare(const struct known_object *object);
