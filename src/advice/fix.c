#include "pagesnoop/advice/fix.h"

#include "pagesnoop/base/units.h"

#include <inttypes.h>
#include <string.h>

void fix_deinit(struct fix *fix)
{
    VECTOR_FOR_EACH(step, &fix->steps) {
        free(step->text);
        free(step->literal);
    }
    VECTOR_FREE(&fix->steps);
    buffer_deinit(&fix->undo);
    buffer_deinit(&fix->risk);
    free(TAKE(fix->alternative));
}

void fix_add_step(struct fix *fix, const char *literal, const char *format, ...)
{
    VECTOR_PUSH(&fix->steps,
                (struct fix_step){FORMAT_ARGUMENTS(format), literal ? xstrdup(literal) : NULL});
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
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@";
    if (*word && !word[strspn(word, harmless)])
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
