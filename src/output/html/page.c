#include "output/html/blocks.h"
#include "pagesnoop/base/clock.h"
#include "pagesnoop/output/html.h"

#include <string.h>

// Defines a string from the assembler directives that give its bytes.
#define EMBED(name, directives)                                                        \
    __asm__(".pushsection .rodata\n" #name ":\n" directives ".byte 0\n.popsection\n"); \
    extern const char(name)[] __attribute__((visibility("hidden")))
#define ASSET(file) ".incbin \"output/html/" file "\"\n"

EMBED(html_template, ASSET("page.html"));
EMBED(html_style, ASSET("style.css"));
EMBED(html_script, ASSET("common.js") ASSET("tables.js") ASSET("rounds.js") ASSET("blocks.js")
                       ASSET("layout.js") ASSET("heat_drawing.js") ASSET("heat.js")
                           ASSET("flame.js") ASSET("report.js") ASSET("main.js"));

// Writes the template up to the marker and then the text. Returns what follows the marker.
static const char *fill(FILE *file, const char *template, const char *marker, const char *text)
{
    const char *at = strstr(template, marker);
    (void)fwrite(template, 1, at - template, file);
    (void)fputs(text, file);
    return at + strlen(marker);
}

static void put_context(struct json *out, const struct header *header)
{
    time_t start = header->start_time / SECOND;
    struct tm calendar;
    char date[64];
    if (start && gmtime_r(&start, &calendar) &&
        strftime(date, sizeof(date), "%Y-%m-%d %H:%M UTC", &calendar))
        html_put_text(out, NULL, date);
    html_put_text(out, NULL, header->hostname);
    html_put_text(out, NULL, header->kernel_release);
    html_put_text(out, NULL, header->architecture);
}

void html_page_init(struct html_page *page, const char *title, const struct header *header)
{
    *page = (struct html_page){
        .printer = {.format = FORMAT_HTML, .style.utf8 = true, .blocks = &page->data},
        .data = {.out = &page->text, .compact = true}};
    struct json *out = &page->data;
    json_open(out, NULL, '{');
    html_put_text(out, "title", title);
    html_put_text(out, "producer", "pagesnoop " PAGESNOOP_VERSION);
    json_open(out, "context", '[');
    if (header)
        put_context(out, header);
    json_close(out, ']');
    json_open(out, "blocks", '[');
}

void html_page_deinit(struct html_page *page)
{
    buffer_deinit(&page->text);
}

struct json *html_page_data(struct html_page *page)
{
    if (page->data.depth > 1)
        json_close(&page->data, ']');
    return &page->data;
}

size_t html_page_size(const struct html_page *page)
{
    return strlen(html_template) + strlen(html_style) + strlen(html_script) + page->text.size;
}

void html_page_write(struct html_page *page, FILE *file)
{
    json_close(html_page_data(page), '}');
    const char *rest = fill(file, html_template, "{{style}}", html_style);
    rest = fill(file, rest, "{{data}}", buffer_text(&page->text));
    rest = fill(file, rest, "{{script}}", html_script);
    (void)fputs(rest, file);
}
