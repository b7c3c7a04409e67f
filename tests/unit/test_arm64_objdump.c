// Compares the A64 decoder with binutils, on Debian's libraries and on random words.
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/source/arm64/instruction.h"
#include "support/check.h"
#include "support/tools.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>

// One instruction as objdump prints it, without comments and symbols.
struct line {
    uint64_t address;
    uint32_t word;
    char name[32], operands[128];
};

struct tally {
    size_t instructions, accesses, gathers, unknown, wrong;
};

static bool parse_line(char *text, struct line *line)
{
    *line = (struct line){0};
    line->address = strtoull(text, &text, 16);
    if (!starts_with(text, ":\t"))
        return false;
    line->word = strtoul(text + 2, &text, 16);
    if (sscanf(text, "%31s %127[^\n<;]", line->name, line->operands) < 1)
        return false;
    char *end = strstr(line->operands, "//") ?: strchr(line->operands, '\0');
    while (end > line->operands && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return line->name[0] != '.' && strcmp(line->name, "udf") != 0;
}

// `names` has a space on both sides of each.
static bool is_among(const char *name, const char *names)
{
    char word[40];
    (void)snprintf(word, sizeof(word), " %s ", name);
    return strstr(names, word);
}

static const char *last_operand(const struct line *line)
{
    const char *space = strrchr(line->operands, ' ');
    return space ? space + 1 : line->operands;
}

static bool has_brackets(const struct line *line)
{
    return line->operands[0] == '[' || strstr(line->operands, " [");
}

static bool is_literal(const struct line *line)
{
    return is_among(line->name, " ldr ldrsw prfm ") && !has_brackets(line);
}

static bool is_access(const struct line *line)
{
    if (!strcmp(line->name, "dc"))
        return starts_with(line->operands, "zva") || starts_with(line->operands, "gva") ||
               starts_with(line->operands, "gzva");
    return is_literal(line) || (has_brackets(line) && strcmp(line->name, "adr") != 0);
}

// Its address is in a vector, or in registers whose meaning each core chooses.
static bool is_gather(const struct line *line)
{
    const char *address = strrchr(line->operands, '[');
    return starts_with(line->name, "cpy") || starts_with(line->name, "set") ||
           (address && (strstr(address, "[z") || strstr(address, " z")));
}

static bool access_agrees(const struct line *line, const struct arm64_access *access)
{
    bool loads = starts_with(line->name, "ld") || starts_with(line->name, "prf");
    bool is_atomic = (line->word & 0x3f208c00) == 0x38200000;
    if (access->op != (loads && !is_atomic ? OP_LOAD : OP_STORE))
        return false;
    if (is_gather(line))
        return access->base == ARM64_UNKNOWN || access->index.reg == ARM64_UNKNOWN;
    const char *target = last_operand(line);
    AUTO_FREE char *ours = arm64_text(line->word);
    AUTO_FREE char *theirs =
        is_literal(line)
            ? xasprintf("%s %.*s.%+" PRId64, line->name, (int)(target - line->operands),
                        line->operands, (int64_t)(strtoull(target, NULL, 16) - line->address))
            : xasprintf("%s %s", line->name, line->operands);
    return !strcmp(ours, theirs);
}

static bool flow_agrees(const struct line *line, const struct arm64_instruction *instruction)
{
    const char *name = line->name;
    bool is_conditional = starts_with(name, "b.") || starts_with(name, "bc.");
    bool jumps = !strcmp(name, "b") || is_among(name, " b.al b.nv bc.al bc.nv ");
    bool branches = is_conditional || is_among(name, " cbz cbnz tbz tbnz ");
    bool has_target = jumps || branches || !strcmp(name, "bl");
    enum flow flow = jumps                                             ? FLOW_JUMP
                     : branches                                        ? FLOW_BRANCH
                     : starts_with(name, "bl") || !strcmp(name, "svc") ? FLOW_CALL
                     : is_among(name, " br braa brab braaz brabz ret retaa retab eret eretaa "
                                      "eretab drps brk hlt hvc smc dcps1 dcps2 dcps3 tcancel ")
                         ? FLOW_AWAY
                         : FLOW_NEXT;
    return instruction->flow == flow && instruction->has_target == has_target &&
           (!has_target ||
            line->address + (uint64_t)instruction->reach == strtoull(last_operand(line), NULL, 16));
}

// A general register that stands first is written, but by the few that only read it.
static bool destination_agrees(const struct line *line, const struct arm64_instruction *instruction)
{
    const char *first = line->operands;
    bool is_sp = starts_with(first, "sp,") || starts_with(first, "wsp,");
    bool is_general = (first[0] == 'w' || first[0] == 'x') && isdigit((unsigned char)first[1]);
    if (instruction->flow != FLOW_NEXT || !(is_sp || is_general) ||
        is_among(line->name,
                 " cmp cmn cmpp tst ccmp ccmn rmif setf8 setf16 ctermeq ctermne wrffr wfet wfit "))
        return true;
    return instruction->written >> (is_sp ? ARM64_SP : strtoul(first + 1, NULL, 10)) & 1;
}

static void compare_line(const struct line *line, struct tally *tally)
{
    struct arm64_instruction instruction;
    tally->instructions++;
    if (!arm64_decode(line->word, &instruction)) {
        // SME and the 64-byte device accesses are left out.
        bool is_left_out = (line->word & 0x9e000000) == 0x80000000 || strstr(line->name, "64b");
        tally->unknown++;
        if (is_left_out)
            return;
    } else if (is_access(line)) {
        tally->accesses++;
        tally->gathers += is_gather(line);
        if (access_agrees(line, &instruction.access) && flow_agrees(line, &instruction))
            return;
    } else if (instruction.access.op == OP_UNKNOWN && flow_agrees(line, &instruction) &&
               destination_agrees(line, &instruction)) {
        return;
    }
    AUTO_FREE char *ours = arm64_text(line->word);
    if (tally->wrong++ < 40)
        print_message("%08" PRIx32 ": %s %s, but here %s\n", line->word, line->name, line->operands,
                      ours);
}

static struct tally compare(const char *options, const char *path)
{
    AUTO_FREE char *command = xasprintf("aarch64-linux-gnu-objdump %s %s", options, path);
    FILE *output = command_start(command);
    struct tally tally = {0};
    struct line line;
    for (char text[4096]; fgets(text, sizeof(text), output);)
        if (parse_line(text, &line))
            compare_line(&line, &tally);
    command_finish(output);
    print_message("%zu instructions, %zu accesses (%zu gathers), %zu unknown, %zu wrong\n",
                  tally.instructions, tally.accesses, tally.gathers, tally.unknown, tally.wrong);
    assert_int_equal(tally.wrong, 0);
    return tally;
}

static void compare_library(const char *name)
{
    require_program("aarch64-linux-gnu-gcc");
    char path[128];
    (void)snprintf(path, sizeof(path), "\"$(aarch64-linux-gnu-gcc -print-file-name=%s)\"", name);
    struct tally tally = compare("-d", path);
    assert_true(tally.accesses > 50000);
    assert_int_equal(tally.unknown, 0);
}

static void agrees_on_all_of_libc(void **state)
{
    compare_library("libc.so.6");
}

static void agrees_on_all_of_libstdcxx(void **state)
{
    compare_library("libstdc++.so.6");
}

static void agrees_on_random_words(void **state)
{
    require_program("aarch64-linux-gnu-objdump");
    size_t count = strtoul(getenv("PAGESNOOP_RANDOM_WORDS") ?: "100000", NULL, 10);
    AUTO_FREE uint32_t *words = xcalloc(count, sizeof(*words));
    // Many encodings need a field of all ones, where others have a register.
    static const uint32_t ones[] = {0, 0, 0, 0x1f, 0x7c00, 0x1f0000, 0x1f7c00, 0x3e0};
    for (size_t i = 0; i < count; i++)
        words[i] = htole32((uint32_t)next_random() | ones[i % ARRAY_SIZE(ones)]);
    AUTO_FREE char *path = shared_file(words, count * sizeof(*words));
    assert_true(compare("-D -b binary -m aarch64", path).accesses > count / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_on_all_of_libc),
        cmocka_unit_test(agrees_on_all_of_libstdcxx),
        cmocka_unit_test(agrees_on_random_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
