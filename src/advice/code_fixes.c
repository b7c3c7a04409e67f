#include "advice/code_fixes.h"

#include "advice/runtime_fixes.h"
#include "pagesnoop/base/alloc.h"
#include "pagesnoop/base/cleanup.h"
#include "pagesnoop/base/units.h"
#include <inttypes.h>
#include <string.h>

#define NODE_OPTION "--use-largepages=on"

static bool node_can_copy(const struct subject *subject)
{
    struct owner_evidence evidence = snapshot_evidence(subject->process, NULL);
    return runtime_is_in(&runtime_v8, &evidence) &&
           !word_list_has(evidence.runtimes, NODE_KEEPS_TEXT) &&
           !strcmp(subject->mapping->name, subject->process->executable);
}

static void link_aligned(struct fix *fix, const struct subject *subject, const char *how)
{
    uint64_t size = subject->snapshots->pmd_size;
    AUTO_FREE char *flags =
        xasprintf("-Wl,-z,max-page-size=%" PRIu64 " -Wl,-z,common-page-size=%" PRIu64, size, size);
    fix_add_step(fix, flags, "%s", how);
    fix_add_risk(fix,
                 "The file grows by up to %s a segment. The alignment takes Linux 5.10 for a "
                 "position-independent program, and glibc 2.35 for a library.",
                 format_size(size).text);
    fix->restart = true;
}

static void run_on_file(struct fix *fix, const struct subject *subject, const char *program,
                        const char *purpose)
{
    AUTO_FREE char *path = shell_word(subject->mapping->name);
    AUTO_FREE char *command = xasprintf("%s %s", program, path);
    fix_add_step(fix, command, "%s", purpose);
}

static void collapse_live(struct fix *fix, const struct subject *subject, uint64_t budget)
{
    struct subject later = *subject;
    later.has_exited |= fix->restart;
    AUTO_FREE char *command = budget_command("promote", &later, budget);
    fix_add_detail(fix, command, "%s root, collapse the hot blocks",
                   fix->restart ? "Restart it. Then as" : "As");
    if (node_can_copy(subject))
        fix_add_brief(fix, NODE_OPTION, "start node with");
    else
        fix_add_brief(fix, NULL,
                      "have it call madvise(MADV_COLLAPSE) on its hot code as it starts");
}

static void copy_node_text(struct fix *fix, const struct subject *subject, unsigned reasons)
{
    if (reasons & BECAUSE(THP_OFF))
        fix_set_knob(fix, subject, subject_policy(subject).knob, "madvise",
                     "allow huge pages for programs that ask for them");
    fix_add_step(fix, NODE_OPTION, "Have it copy its code onto huge pages: restart node with");
    fix_add_undo(fix, "Take the option out.");
    fix_add_risk(fix, "Each process then has a copy of its own, of up to %s.",
                 format_size(subject->mapping->end - subject->mapping->start).text);
    fix->restart = true;
}

static void fix_text(struct fix *fix, const struct subject *subject, unsigned reasons,
                     uint64_t budget)
{
    fix->runtime = "code in a file";
    if (node_can_copy(subject) && !subject_can_collapse(subject, reasons)) {
        copy_node_text(fix, subject, reasons);
        return;
    }
    if (reasons & BECAUSE(SMALL_SEGMENT))
        link_aligned(fix, subject, "Link the hot libraries statically into one program, with");
    if (reasons & BECAUSE(UNALIGNED))
        link_aligned(fix, subject, "Link it again, with");
    if (reasons & BECAUSE(OPEN_FOR_WRITING))
        run_on_file(fix, subject, "fuser -v",
                    "Have whoever is writing to the file close it. That process has an F in");
    if (reasons & BECAUSE(NOT_WRITTEN_BACK))
        run_on_file(fix, subject, "sync", "Write the file to disk");
    if (reasons & (BECAUSE(TEXT_UNSUPPORTED) | BECAUSE(FILE_BACKED))) {
        fix_add_step(fix, "mount -t tmpfs -o huge=within_size none DIRECTORY",
                     "Copy the file to a tmpfs with huge pages, and run it from there. As root");
        fix->alternative = xstrdup("Use a kernel and file system for which 'pagesnoop doctor' "
                                   "finds that huge-text is ok.");
        fix_add_undo(fix, "Run it from where it was.");
        fix->restart = true;
        return;
    }
    collapse_live(fix, subject, budget);
    fix->alternative = node_can_copy(subject)
                           ? xstrdup("For it to last, restart node with " NODE_OPTION ".")
                           : xstrdup("For it to last, have the program call madvise(MADV_COLLAPSE) "
                                     "on its hot text when it starts.");
    fix_add_undo(fix, "The pages stay huge until they leave the page cache.");
    fix_add_risk(fix,
                 "The page cache is shared, so this affects every process that maps the file.");
}

static void fix_code_cache(struct fix *fix, const struct subject *subject, unsigned reasons,
                           uint64_t budget)
{
    fix->runtime = "the JVM's code cache";
    if (reasons & BECAUSE(THP_OFF))
        fix_set_knob(fix, subject, subject_policy(subject).knob, "madvise",
                     "allow huge pages for programs that ask for them");
    runtime_ask(fix, subject, reasons, budget);
    fix_add_risk(fix, "A setting puts the Java heap on huge pages too.");
}

bool fix_code(struct fix *fix, const struct subject *subject, unsigned reasons, uint64_t budget)
{
    if (!subject->snapshots->is_of_code ||
        (reasons & (BECAUSE(PROCESS_DISABLED) | BECAUSE(NOHUGEPAGE))))
        return false;
    if (subject_is_text(subject))
        fix_text(fix, subject, reasons, budget);
    else if (subject_runtime(subject) == &runtime_jvm && !mapping_has_flag(subject->mapping, "hg"))
        fix_code_cache(fix, subject, reasons, budget);
    return fix->runtime;
}
