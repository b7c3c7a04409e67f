// What a change of page size would cost a block, and whether it could be undone. Looking changes
// nothing in the process, and needs only the right to read its mappings.
#pragma once

#include "pagesnoop/model/outcome.h"
#include "pagesnoop/pages/folios.h"
#include "pagesnoop/pages/shared_object.h"

#include "pagesnoop/base/vector.h"

struct examined_mapping {
    struct vma vma;
    enum backing backing;
    uint64_t resident, huge, lazy;
    bool is_locked, is_advised;
    bool is_eligible; // the kernel may give it huge pages by itself
};

struct examiner {
    pid_t pid;
    int pagemap;
    VECTOR(struct examined_mapping) mappings;
    uint64_t expires; // when they must be read again
    struct filesystems *filesystems;
    struct folio_reader folios;
    struct shared_object object; // of the shared mapping that was last looked at
};

// False, with errno set, if the process is gone or not ours to read. Deinitialise it even then.
bool examiner_init(struct examiner *examiner, pid_t pid);
void examiner_deinit(struct examiner *examiner);
// Reads the mappings now. Otherwise that is done as often as a tenth of the time allows.
void examiner_refresh(struct examiner *examiner);
// Forgets them, and lets go of any shared object.
void examiner_rest(struct examiner *examiner);

// NULL where nothing is mapped. Valid until the next look.
const struct examined_mapping *examiner_mapping(struct examiner *examiner, uint64_t address);

// How much a look must find out. Each takes in those before it.
enum inquiry {
    INQUIRY_PRICE,
    INQUIRY_CHANGE, // also the nodes
    INQUIRY_UNDO,   // also the folios and the pages of zeros, for which it reads the memory
};

enum block_kind {
    BLOCK_GONE,
    BLOCK_PRIVATE,
    BLOCK_FILE,
    BLOCK_SHARED_OBJECT,
};

// Sizes are bytes.
struct block_contents {
    enum block_kind kind;
    bool is_huge; // always false where the kernel cannot show it
    bool is_locked;
    bool is_unreadable; // by its own process, which is then why it is hidden
    bool is_hidden;     // something that the inquiry asks could not be seen
    uint64_t holes;     // absent, or the zero page
    uint64_t shared, swapped;
    uint64_t lazy; // given up by MADV_FREE
    int node;      // that of most pages, or -1 where it does not matter
    uint64_t off_node;
    uint64_t in_folios; // multi-size THP
    uint64_t zeros;     // resident, and holding only zeros
};

// Looks at an aligned block, or at a part of one. Without CAP_SYS_ADMIN it assumes multi-size THP
// wherever the settings allow it, and lazily freed pages in every block of a mapping that has some.
struct block_contents block_examine(struct examiner *examiner, uint64_t start, uint64_t end,
                                    enum inquiry inquiry);

// Its `shared` alone, which takes no reading of the mappings.
uint64_t block_shared_bytes(const struct examiner *examiner, uint64_t address);

struct block_terms {
    uint64_t extra;        // the bytes by which a collapse would make memory grow
    uint64_t returnable;   // those of them that a split would give back
    enum outcome obstacle; // why it must not be changed at all
    enum outcome lasting;  // why a change could not be undone
};

// `frees_zeros` is what split_frees_zeros says.
struct block_terms block_judge(const struct block_contents *contents, bool frees_zeros);
// Whether so many bytes of a block are too few to matter: under a hundredth.
bool is_negligible(uint64_t bytes);
