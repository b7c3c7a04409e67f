// A runtime is whatever decides how a piece of memory is mapped: an allocator, a language or a
// server. Each has one descriptor, which every command reads. Lists are words split by spaces.
#pragma once

#include "pagesnoop/model/snapshot.h"

enum {
    MOST_ASSIGNMENTS = 2,
    RUNTIME_COUNT = 22
};

// The word of a Node whose option for code on huge pages does nothing.
#define NODE_KEEPS_TEXT "node-keeps-text"

// Live capture and snapshots give the same evidence, so that every command calls memory the same.
struct owner_evidence {
    const char *executable, *runtimes; // as in struct process_snapshot; empty if unknown
    const char *name;                  // as in struct mapping; empty for the process as a whole
    uint64_t start, end;
    enum backing backing;
    bool shared;
    enum mapping_role role;
    enum heap_layout layout;
};

struct assignment {
    const char *variable, *value;
    const char *separator; // between the items of a list; NULL where a value replaces the last
};

// One way to be given huge pages, or the word that there is none.
struct runtime_setting {
    // Where it applies: in a process with this word, and to memory that fits. Both are optional.
    const char *word;
    bool (*fits)(const struct owner_evidence *evidence);

    const char *none; // why no setting exists, as a clause
    struct assignment environment[MOST_ASSIGNMENTS];
    const char *place, *options[2]; // a sentence on where they go, and what to put there
    const char *arguments;          // any of which, on a command line, stands for the options
    const char *command_line;       // the options as words to append to the server's command
    const char *request;            // the one item that asks for huge pages, among several
    const char *undo, *risk;        // sentences
    const char *failure;            // what is known to keep it from working, as a clause

    // For one that takes hugetlb pages: the bytes, from those of its mappings and of the process.
    uint64_t (*hugetlb_bytes)(uint64_t mapped, uint64_t resident);
    struct {
        const char *name, *unit;
    } page_size_option;    // goes around the size in kB, where that is not the machine's default
    const char *hugetlbfs; // a mount point that it needs
};

struct runtime {
    const char *name;  // a word; trial calls its variant so
    const char *title; // whom a fix is for
    // Its memory, as recordings and the key spell it and as text does. The label is NULL where a
    // mapping's own name says more.
    const char *owner, *label;

    // It is in a process that has any of these. In a text to search for, a final $ is the end of
    // a string: without that, our own program would have every mark.
    const char *programs, *libraries; // the starts of file names
    const char *section;              // of a mapped ELF file
    const char *marks[2];             // constants of one, which survive stripping
    // Constants of its own files that tell its builds apart, and the word that each gives the
    // process. Without a word, the capitals that end in the text are the word.
    struct trait {
        const char *text, *word;
    } traits[3];

    const char *mapping_name; // a part of the name that it gives its memory
    bool (*owns_anywhere)(const struct owner_evidence *evidence);
    // These two are asked only in a process that it is in. The second takes over the fix for
    // memory of another owner.
    bool (*owns)(const struct owner_evidence *evidence);
    bool (*manages)(const struct owner_evidence *evidence, const struct runtime *owner);

    struct runtime_setting settings[3]; // the first that applies; without one, code must change
    struct runtime_setting refusal;     // what keeps it off huge pages
    const char *caution;                // a sentence on why it may be better off without
    const char *asks_in_vain;           // why memory that it has advised stays small, as a clause
    // Where it turns THP off for its process: who does, as a clause, and how to undo that.
    struct {
        const char *who, *cure, *literal;
    } disables_thp;
    bool has_own_way;       // its setting is the whole fix, as one for hugetlb always is
    bool asks_for_shmem;    // its setting covers its shared memory too
    bool reads_first;       // it reads new memory before it writes there
    bool others_advise_too; // so advised memory does not show that its setting is in effect
};

// In the order in which they may claim memory.
extern const struct runtime *const runtimes[RUNTIME_COUNT];
extern const struct runtime runtime_unknown, runtime_static, runtime_glibc, runtime_jvm, runtime_v8;
// The vocabulary of the key `owner`, after a NULL for unknown.
const char *const *owner_names(size_t *count);
// These two return runtime_unknown rather than NULL, as do all below.
const struct runtime *owner_named(const char *name);
const struct runtime *owner_identify(const struct owner_evidence *evidence);
// The recorded owner, or else what the mapping shows by itself.
const struct runtime *mapping_owner(const struct mapping *mapping);
// Whose setting decides for the memory: its owner, or a runtime that knows better.
const struct runtime *runtime_managing(const struct owner_evidence *evidence);

// `mapping` may be NULL.
struct owner_evidence snapshot_evidence(const struct process_snapshot *process,
                                        const struct mapping_snapshot *mapping);
// Whether the process runs its program or has its library, which is more than having its marks.
bool runtime_is_named(const struct runtime *runtime, const struct owner_evidence *evidence);
bool runtime_is_in(const struct runtime *runtime, const struct owner_evidence *evidence);
// NULL if none applies.
const struct runtime_setting *runtime_setting_for(const struct runtime *runtime,
                                                  const struct owner_evidence *evidence);
// The variable as a process with these words spells it: with a prefix, if a trait showed one. Free
// it.
char *assignment_variable(const struct assignment *assignment, const char *words);
