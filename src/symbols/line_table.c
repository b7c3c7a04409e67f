#include "pagesnoop/symbols/line_table.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/symbols/demangle.h"
#include "pagesnoop/symbols/folding.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum {
    LONGEST_INLINED = 12 << 10,
    DEEPEST_SCOPE = 128,
};

// Units in different directories reach one header by different paths.
static char *without_dots(const char *path)
{
    struct buffer clean = {0};
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        const char *slash = clean.size ? memrchr(clean.bytes, '/', clean.size) : NULL;
        if (length == 2 && starts_with(part, ".."))
            clean.size = slash ? (size_t)(slash - (const char *)clean.bytes) : 0;
        else if (length > 1 || (length && *part != '.'))
            buffer_printf(&clean, "/%.*s", (int)length, part);
        part += length;
    }
    return buffer_text(&clean);
}

static char *full_path(Dwarf_Die *unit, const char *path)
{
    Dwarf_Attribute attribute;
    bool is_at_hand = dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute) &&
                      !dwarf_hasform(&attribute, DW_FORM_GNU_strp_alt) &&
                      !dwarf_hasform(&attribute, DW_FORM_strp_sup);
    const char *directory = is_at_hand && *path != '/' ? dwarf_formstring(&attribute) : NULL;
    AUTO_FREE char *joined =
        xasprintf("%.1024s/%.1024s", directory && *directory == '/' ? directory : "", path);
    return without_dots(joined);
}

struct source_line source_line_of(const char *path, int number)
{
    if (!*path || number <= 0)
        return (struct source_line){0};
    const char *slash = strrchr(path, '/');
    return (struct source_line){xasprintf("%.255s:%d", slash ? slash + 1 : path, number),
                                .file = xstrndup(path, PATH_MAX)};
}

static char *function_name(Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    const char *mangled =
        dwarf_formstring(dwarf_attr_integrate(call, DW_AT_linkage_name, &attribute));
    const char *name = mangled && starts_with(mangled, "_") ? mangled : dwarf_diename(call);
    return demangle(name ? name : "[inlined]");
}

static uint64_t number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) ? 0 : number;
}

static void append_field(struct buffer *rows, char *text, char end)
{
    for (char *mark = text; (mark = strpbrk(mark, "\t\n"));)
        *mark = ' ';
    buffer_printf(rows, "%s%c", text, end);
    free(text);
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    int end = dwarf_child(scope, scope);
    while (!end && dwarf_haspc(scope, address) <= 0)
        end = dwarf_siblingof(scope, scope);
    return !end;
}

// Where the rows would grow too long, the calls that remain become one.
static char *inlined_calls(Dwarf_Die *unit, Dwarf_Die scope, uint64_t address)
{
    Dwarf_Files *files = NULL;
    if (dwarf_getsrcfiles(unit, &files, NULL))
        return NULL;
    struct buffer rows = {0};
    for (int depth = 0; depth < DEEPEST_SCOPE && enter_scope(&scope, address); depth++) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine)
            continue;
        bool is_full = rows.size > LONGEST_INLINED;
        const char *path = dwarf_filesrc(files, number_of(&scope, DW_AT_call_file), NULL, NULL);
        append_field(&rows, is_full ? xstrdup("[inlined]") : function_name(&scope), '\t');
        buffer_printf(&rows, "%" PRIu64 "\t", number_of(&scope, DW_AT_call_line));
        append_field(&rows, path ? full_path(unit, path) : xstrdup(""), '\n');
        if (is_full)
            break;
    }
    return rows.size ? buffer_text(&rows) : NULL;
}

// `unit` and `function` may be NULL.
static struct source_line line_in(Dwarf_Die *unit, const Dwarf_Die *function, uint64_t address)
{
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address) : NULL;
    const char *path = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    int number;
    if (!path || dwarf_lineno(line, &number))
        return (struct source_line){0};
    AUTO_FREE char *full = full_path(unit, path);
    struct source_line found = source_line_of(full, number);
    found.inlined = function ? inlined_calls(unit, *function, address) : NULL;
    return found;
}

static struct source_line any_line(struct debug_info *info, uint64_t address)
{
    die_vector functions = {0};
    debug_info_functions(info, address, &functions);
    Dwarf_Die unit, *function = functions.count ? &functions.items[functions.count - 1] : NULL;
    struct source_line found = line_in(function ? dwarf_diecu(function, &unit, NULL, NULL)
                                                : debug_info_unit(info, address),
                                       function, address);
    VECTOR_FREE(&functions);
    return found;
}

struct source_line line_table_find(struct debug_info *info, uint64_t address, uint64_t caller)
{
    AUTO_FOLDING struct folding folding = folding_find(info, address, caller);
    struct source_line found = {0};
    Dwarf_Die unit, *function = folding.functions.items;
    if (folding.has_own_lines)
        found = line_in(dwarf_diecu(function, &unit, NULL, NULL), function, address);
    else if (!folding.name || folding.shares_source)
        found = any_line(info, address);
    // The instances of a template may each have inlined something else.
    if (folding.name && !folding.has_own_lines && found.inlined) {
        source_line_deinit(&found);
        found = (struct source_line){0};
    }
    found.function = TAKE(folding.name);
    return found;
}

void source_line_deinit(struct source_line *line)
{
    free(line->line);
    free(line->file);
    free(line->inlined);
    free(line->function);
}
