#pragma once

// One self-contained web page. What is printed on it is built by the code that prints text.

#include "pagesnoop/model/fact.h"
#include "pagesnoop/output/printer.h"

#define AUTO_HTML_PAGE AUTO(html_page_deinit)

struct html_page {
    struct printer printer; // for the page's cards; start each with print_section

    struct buffer text;
    struct json data;
};

// The header says when and where, and may be NULL. The page must not move afterwards.
void html_page_init(struct html_page *page, const char *title, const struct header *header);
void html_page_deinit(struct html_page *page);

// Ends the cards, and returns the page's data for more members to be added.
struct json *html_page_data(struct html_page *page);

// In bytes, if it were written now.
size_t html_page_size(const struct html_page *page);

// Write errors stay in the stream.
void html_page_write(struct html_page *page, FILE *file);
