#include "pagesnoop/advice/fix.h"

#include "pagesnoop/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static void cut_steps(fix_steps *steps, size_t count)
{
    for (; steps->count > count; steps->count--) {
        free(steps->items[steps->count - 1].text);
        free(steps->items[steps->count - 1].literal);
    }
}

void fix_deinit(struct fix *fix)
{
    cut_steps(&fix->steps, 0);
    cut_steps(&fix->brief, 0);
    VECTOR_FREE(&fix->steps);
    VECTOR_FREE(&fix->brief);
    buffer_deinit(&fix->undo);
    buffer_deinit(&fix->risk);
    free(TAKE(fix->alternative));
}

// Takes over the text.
static void push_step(fix_steps *steps, const char *literal, char *text)
{
    struct fix_step step = {.literal = literal ? xstrdup(literal) : NULL};
    step.text = text;
    VECTOR_PUSH(steps, step);
}

void fix_add_step(struct fix *fix, const char *literal, const char *format, ...)
{
    char *text = FORMAT_ARGUMENTS(format);
    fix_add_brief(fix, literal, "%c%s", tolower((unsigned char)*text), text + 1);
    push_step(&fix->steps, literal, text);
}

void fix_add_detail(struct fix *fix, const char *literal, const char *format, ...)
{
    push_step(&fix->steps, literal, FORMAT_ARGUMENTS(format));
}

void fix_add_brief(struct fix *fix, const char *literal, const char *format, ...)
{
    push_step(&fix->brief, literal, FORMAT_ARGUMENTS(format));
}

void fix_shorten(struct fix *fix, const char *format, ...)
{
    struct fix_step *last = &fix->brief.items[fix->brief.count - 1];
    free(last->text);
    last->text = FORMAT_ARGUMENTS(format);
}

void fix_cut_brief(struct fix *fix, size_t count)
{
    cut_steps(&fix->brief, count);
}

uint64_t fix_brief_hash(const struct fix *fix)
{
    uint64_t hash = 0;
    VECTOR_FOR_EACH(step, &fix->brief)
        hash = hash_u64(hash ^ hash_text(step->literal ?: step->text));
    return hash;
}

// Takes over the sentence.
static void add_sentence(struct buffer *text, char *sentence)
{
    buffer_printf(text, "%s%s", text->size ? " " : "", sentence);
    free(sentence);
}

void fix_add_undo(struct fix *fix, const char *format, ...)
{
    add_sentence(&fix->undo, FORMAT_ARGUMENTS(format));
}

void fix_add_risk(struct fix *fix, const char *format, ...)
{
    add_sentence(&fix->risk, FORMAT_ARGUMENTS(format));
}

char *shell_word(const char *word)
{
    static const char harmless[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@:,=";
    // A shell takes NAME=VALUE for an assignment where a command may stand.
    bool may_assign = *word != '-' && strchr(word, '=');
    if (*word && !may_assign && !word[strspn(word, harmless)])
        return xstrdup(word);
    AUTO_BUFFER struct buffer quoted = {0};
    for (; *word; word++)
        buffer_printf(&quoted, *word == '\'' ? "'\\%c'" : "%c", *word);
    return xasprintf("'%s'", buffer_text(&quoted));
}

char *budget_command(const char *command, const struct subject *subject, uint64_t budget)
{
    AUTO_FREE char *pid =
        subject->has_exited ? xstrdup("PID") : xasprintf("%" PRIu64, subject->pid);
    return xasprintf("pagesnoop %s%s -p %s --budget %" PRIu64 "M", command,
                     subject->snapshots->is_of_code ? " --code" : "", pid,
                     (budget ?: 8 * subject->snapshots->pmd_size) / MIB);
}

void fix_set_knob(struct fix *fix, const struct subject *subject, const char *knob,
                  const char *value, const char *purpose)
{
    const char *present = settings_text(&subject->snapshots->settings, knob);
    if (!present || !strcmp(present, value))
        return;
    AUTO_FREE char *command = xasprintf("echo %s > /sys/kernel/mm/%s", value, knob);
    AUTO_FREE char *before = shell_word(present);
    fix_add_step(fix, command, "As root, and again after each boot, %s", purpose);
    fix_shorten(fix, "as root, at each boot");
    fix_add_undo(fix, "Write %s back to %s.", before, strrchr(knob, '/') + 1);
}

char *fix_line(struct fix *fix)
{
    AUTO_BUFFER struct buffer line = {0};
    for (size_t i = 0; i < fix->steps.count; i++) {
        const struct fix_step *step = &fix->steps.items[i];
        buffer_printf(&line, "%zu. %s", i + 1, step->text);
        if (step->literal)
            buffer_printf(&line, ": `%s`", step->literal);
        buffer_printf(&line, ". ");
    }
    if (fix->alternative)
        buffer_printf(&line, "Or: %s ", fix->alternative);
    if (fix->steps.count)
        buffer_printf(&line, "Restart: %s.", fix->restart ? "yes" : "no");
    if (fix->caution)
        buffer_printf(&line, " Caution: %s", fix->caution);
    if (fix->undo.size)
        buffer_printf(&line, " Undo: %s", buffer_text(&fix->undo));
    if (fix->risk.size)
        buffer_printf(&line, " Risk: %s", buffer_text(&fix->risk));
    return xstrdup(buffer_text(&line));
}
