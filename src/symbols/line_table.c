#include "pagesnoop/symbols/line_table.h"

#include "pagesnoop/base/buffer.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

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

struct source_line line_table_find(const struct debug_info *info, uint64_t address)
{
    Dwarf_Die *unit = debug_info_unit(info, address);
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address) : NULL;
    const char *path = line ? dwarf_linesrc(line, NULL, NULL) : NULL;
    int number;
    if (!path || dwarf_lineno(line, &number) || number <= 0)
        return (struct source_line){0};
    const char *slash = strrchr(path, '/');
    return (struct source_line){xasprintf("%.255s:%d", slash ? slash + 1 : path, number),
                                full_path(unit, path)};
}

void source_line_deinit(struct source_line *line)
{
    free(line->line);
    free(line->file);
}
