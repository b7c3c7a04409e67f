#include "pagesnoop/symbols/line_table.h"

#include "pagesnoop/base/buffer.h"
#include "pagesnoop/symbols/debug_info.h"
#include "pagesnoop/symbols/demangle.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum {
    LONGEST_INLINED = 12 << 10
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
    bool is_at_hand = dwarf_attr(unit, DW_AT_comp_dir, &attribute) &&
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

// Where the rows would grow too long, the calls that remain become one.
static char *inlined_calls(struct debug_info *info, Dwarf_Die *unit, uint64_t address)
{
    die_vector scopes = {0};
    Dwarf_Files *files = NULL;
    if (!dwarf_getsrcfiles(unit, &files, NULL))
        debug_info_scopes(info, address, &scopes);
    struct buffer rows = {0};
    VECTOR_FOR_EACH(call, &scopes) {
        if (dwarf_tag(call) != DW_TAG_inlined_subroutine)
            continue;
        bool is_full = rows.size > LONGEST_INLINED;
        const char *path = dwarf_filesrc(files, number_of(call, DW_AT_call_file), NULL, NULL);
        append_field(&rows, is_full ? xstrdup("[inlined]") : function_name(call), '\t');
        buffer_printf(&rows, "%" PRIu64 "\t", number_of(call, DW_AT_call_line));
        append_field(&rows, path ? full_path(unit, path) : xstrdup(""), '\n');
        if (is_full)
            break;
    }
    VECTOR_FREE(&scopes);
    return rows.size ? buffer_text(&rows) : NULL;
}

struct source_line line_table_find(struct debug_info *info, uint64_t address)
{
    Dwarf_Die *unit = debug_info_unit(info, address);
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address) : NULL;
    const char *path = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    int number;
    if (!path || dwarf_lineno(line, &number))
        return (struct source_line){0};
    AUTO_FREE char *full = full_path(unit, path);
    struct source_line found = source_line_of(full, number);
    found.inlined = inlined_calls(info, unit, address);
    return found;
}

void source_line_deinit(struct source_line *line)
{
    free(line->line);
    free(line->file);
    free(line->inlined);
}
