#include "pagesnoop/output/html.h"
#include "pagesnoop/output/html_data.h"

#include <string.h>

enum {
    BANDS_SHOWN = 200
};

// Defines a string from the assembler directives that make up its bytes.
#define EMBED(name, directives)                                                        \
    __asm__(".pushsection .rodata\n" #name ":\n" directives ".byte 0\n.popsection\n"); \
    extern const char(name)[] __attribute__((visibility("hidden")))
#define ASSET(file) ".incbin \"output/html/" file "\"\n"

EMBED(html_template, ASSET("page.html"));
EMBED(html_style, ASSET("style.css"));
EMBED(html_script,
      ASSET("common.js") ASSET("tables.js") ASSET("layout.js") ASSET("charts.js") ASSET("main.js"));

// Writes the template up to the marker and then the text. Returns what follows the marker.
static const char *fill(FILE *file, const char *template, const char *marker, const char *text)
{
    const char *at = strstr(template, marker);
    (void)fwrite(template, 1, at - template, file);
    (void)fputs(text, file);
    return at + strlen(marker);
}

void html_write(FILE *file, struct html_report *report)
{
    size_t room =
        HTML_SIZE_LIMIT - strlen(html_template) - strlen(html_style) - strlen(html_script);
    size_t bands = BANDS_SHOWN, cells = HTML_HEAT_CELLS, rows = report->row_limit;
    rows = min_u64(rows, room / 100); // no row takes fewer bytes
    AUTO_BUFFER struct buffer data = {0};
    // Everything else in the data has a small fixed bound, so this ends.
    for (;; bands /= 2, cells /= 2, rows /= 2) {
        heatmap_finish(&report->heatmap, bands, cells);
        data.size = 0;
        html_append_data(&data, report, rows);
        if (data.size <= room)
            break;
    }
    const char *rest = fill(file, html_template, "{{style}}", html_style);
    rest = fill(file, rest, "{{data}}", buffer_text(&data));
    rest = fill(file, rest, "{{script}}", html_script);
    (void)fputs(rest, file);
}
