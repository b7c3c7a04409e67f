// Packed bytes: their size, then a raw deflate stream or, where that gains nothing, themselves.
#pragma once

#include "store/format.h"

// Keeps the compressor between calls. All zeros is ready for use.
struct packer {
    struct libdeflate_compressor *compressor;
    struct buffer scratch;
};

void packer_deinit(struct packer *packer);
// The result inflates to at most `ratio` times its size. 0 is any ratio.
void pack(struct packer *packer, const struct buffer *plain, unsigned ratio, struct buffer *out);

// Unpacks all of `in`, refusing more than `limit` bytes before it inflates any. The result points
// into `in` or into `storage`.
MUST_CHECK struct error *unpack(struct cursor in, uint64_t limit, struct buffer *storage,
                                struct cursor *plain);
