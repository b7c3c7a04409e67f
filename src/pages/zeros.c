#include "pages/zeros.h"

#include "pagesnoop/base/map.h"
#include "pagesnoop/host/machine.h"
#include "pagesnoop/host/proc.h"
#include "pagesnoop/pages/pagemap.h"

#include <linux/kernel-page-flags.h>

enum {
    FIRST_BYTES = 64,    // of a page, which nearly always show that it holds data
    ENOUGH_ZEROS = 6400, // with so many found, 5% is four standard errors
    LEAST_PILOT = 256,
    LEAST_SAMPLE = 3072,
    PILOT_SHARE = 16,
    NOTABLE_ZEROS = 8,    // in the pilot
    PLENTY_OF_ZEROS = 32, // in the least pilot, which then needs no larger one
    MOST_WHOLE_BLOCKS = 15
};

void zero_reader_init(struct zero_reader *reader, pid_t tid, int pagemap)
{
    // Not process_vm_readv: that pins pages, and so copies those that a fork left shared.
    *reader = (struct zero_reader){pagemap, proc_open(tid, "mem"),
                                   .page = xmalloc(machine_base_page_size())};
    folio_reader_init(&reader->folios);
}

void zero_reader_deinit(struct zero_reader *reader)
{
    close_fd(&reader->contents);
    folio_reader_deinit(&reader->folios);
    explicit_bzero(reader->page, machine_base_page_size());
    free(TAKE(reader->page));
}

struct optional page_is_zeros(struct zero_reader *reader, uint64_t address)
{
    uint64_t entry = 0;
    if (!pagemap_read(reader->pagemap, address, &entry, 1) || !(entry & PAGEMAP_PRESENT))
        return (struct optional){0};
    const size_t sizes[] = {FIRST_BYTES, machine_base_page_size()};
    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        if (pread(reader->contents, reader->page, sizes[i], (off_t)address) != (ssize_t)sizes[i])
            return (struct optional){0};
        if (!is_all_zeros(reader->page, sizes[i]))
            return optional_of(false);
    }
    return optional_of(true);
}

// The blocks of a mapping that are huge, or that an old kernel cannot tell from huge ones.
struct candidates {
    const struct mapping_snapshot *mapping;
    const block_runs *runs;
    uint64_t bytes;
    bool needs_flags; // root tells them apart by the flags of their frames
};

struct tally {
    uint64_t pages, zeros;
    uint64_t blocks, empty_blocks; // around some of the zeros
};

static bool is_in_huge_page(const struct zero_reader *reader, uint64_t address)
{
    uint64_t frame = pagemap_frame(reader->pagemap, address), page = machine_base_page_size();
    uint64_t flags = frame_flags(&reader->folios, frame);
    return (flags & (PAGE_FLAG(KPF_THP) | PAGE_FLAG(KPF_ZERO_PAGE))) == PAGE_FLAG(KPF_THP) &&
           (frame * page - address) % machine_pmd_size() == 0;
}

// A stack is written from its end.
static bool block_is_empty(struct zero_reader *reader, uint64_t address)
{
    uint64_t page = machine_base_page_size(), size = machine_pmd_size();
    for (uint64_t i = 0; i < size; i += page)
        if (!page_is_zeros(reader, align_down(address, size) + (i + size - page) % size).value)
            return false;
    return true;
}

// Cuts the candidates into equal stretches, and reads one page of each. The same memory gives the
// same pages, so that an unchanged mapping makes no new fact.
static struct tally take_sample(struct zero_reader *reader, const struct candidates *candidates,
                                uint64_t count, uint64_t whole_blocks, uint64_t round)
{
    uint64_t page = machine_base_page_size(), block = machine_pmd_size();
    uint64_t pages = candidates->bytes / page,
             seed = hash_u64(2 * candidates->mapping->process + round);
    uint64_t start = align_up(candidates->mapping->start, block), passed = 0;
    const struct block_run *run = candidates->runs->items;
    struct tally tally = {0};
    for (uint64_t i = 0; i < count; i++) {
        // A stretch may end within a page, or pages in short stretches would count for more.
        uint64_t offset = (i * pages + hash_u64(seed + start + i) % pages) / count * page;
        for (; run->state == BLOCK_SMALL || offset >= passed + run->count * block; run++) {
            passed += run->state == BLOCK_SMALL ? 0 : run->count * block;
            start += run->count * block;
        }
        uint64_t address = start + offset - passed;
        if (candidates->needs_flags && !is_in_huge_page(reader, address))
            continue;
        struct optional is_zeros = page_is_zeros(reader, address);
        tally.pages += is_zeros.known;
        tally.zeros += is_zeros.value;
        if (is_zeros.value && tally.blocks * count < whole_blocks * (i + 1)) {
            tally.blocks++;
            tally.empty_blocks += block_is_empty(reader, address);
        }
    }
    return tally;
}

void zeros_measure(struct zero_reader *reader, struct mapping_snapshot *mapping,
                   const block_runs *runs, uint64_t most_reads)
{
    struct candidates candidates = {mapping, runs, 0, false};
    VECTOR_FOR_EACH(run, runs)
        candidates.bytes += run->state == BLOCK_SMALL ? 0 : run->count * machine_pmd_size();
    uint64_t doubtful =
        pagemap_can_scan() ? 0 : candidates.bytes - min_u64(candidates.bytes, mapping->huge);
    candidates.needs_flags = doubtful && reader->folios.fd >= 0;

    uint64_t pages = candidates.bytes / machine_base_page_size();
    uint64_t most = min_u64(most_reads, pages);
    uint64_t pilot = min_u64(most, max_u64(most_reads / PILOT_SHARE, LEAST_PILOT));
    uint64_t blocks =
        min_u64(MOST_WHOLE_BLOCKS, most_reads * machine_base_page_size() / machine_pmd_size() / 2);
    bool is_last = pilot == most;
    struct tally tally = {0};
    if (!is_last && pilot > LEAST_PILOT)
        tally = take_sample(reader, &candidates, LEAST_PILOT, 0, 0);
    if (tally.zeros < PLENTY_OF_ZEROS)
        tally = take_sample(reader, &candidates, pilot, is_last ? blocks : 0, 0);
    // To keep just the pilots that came out low would bias a sum over many mappings.
    if (tally.zeros && !is_last) {
        uint64_t needed =
            tally.zeros < NOTABLE_ZEROS
                ? pilot
                : max_u64(ENOUGH_ZEROS * (tally.pages - tally.zeros) / tally.zeros, LEAST_SAMPLE);
        tally = take_sample(reader, &candidates, min_u64(most, needed), blocks, 1);
    }
    if (!tally.pages)
        return;
    double share = (double)tally.zeros / (double)tally.pages;
    uint64_t bytes =
        align_down(saturate_u64(share * (double)mapping->huge), machine_base_page_size());
    // The zeros may all lie in the blocks that are not huge.
    if (bytes && !candidates.needs_flags && doubtful > bytes / 20)
        return;
    mapping->zero_bytes = optional_of(bytes);
    mapping->is_cleared = tally.empty_blocks > tally.blocks / 2;
}
